"""Writing the model of any checkpoint, ours or ML-Agents', without training."""

import logging
import re
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.acting import export as onnx_export
from tiltyard.acting.entity_order import scrambles
from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.opening import GymSource, open_environment, path_and_source
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.errors import ConfigError, GameError, RunError
from tiltyard.runs import files
from tiltyard.runs.checkpoints import Saved, read_newest
from tiltyard.runs.folder import BehaviorFolder, RunFolder
from tiltyard.runs.naming import file_name
from tiltyard.runs.policies import saved_actor, saved_package, saved_spec
from tiltyard.runs.steering.weights import newest_weights
from tiltyard.specs import BehaviorSpec
from tiltyard.system.paths import require_short

logger = logging.getLogger(__name__)

_PACKAGE = re.compile(r"[2-9]\.(x|\d+(\.\d+(-[\w.]+)?)?)")


def export(
    checkpoint: str | PathLike[str],
    output: str | PathLike[str],
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    behavior: str | None = None,
    deterministic: bool = False,
    unity_package: str | None = None,
    force: bool = False,
    **flags: Any,
) -> Path:
    """Write a checkpoint's `.onnx` model, as `tiltyard export` does. Returns its path.

    `checkpoint` is a `.pt` file, or a run's folder or id, from Tiltyard or from ML-Agents.
    `behavior` chooses in a run or a game that has several. ML-Agents does not save the sensors'
    sizes, so they come from the run's models, unless `env` or `editor` names a game to ask. `env`
    and `flags` are as for `train`. `unity_package` is the version of com.unity.ml-agents that will
    run the model. It defaults to that of the game, if one is asked, and else to the checkpoint's.
    """
    output = require_output(output, unity_package, force=force)
    path, source = path_and_source(env, editor=editor)
    settings = load_settings(env=path, **flags)
    results = Path(settings.checkpoint_settings.results_dir)
    saved = find_checkpoint(Path(checkpoint), results, behavior)

    if editor or env is not None:
        name, spec, package = _ask_game(
            settings, source, behavior or saved.behavior, bool(behavior)
        )
    else:
        name, spec, package = saved.behavior, saved_spec(saved), None
    package = str(unity_package) if unity_package else package or saved_package(saved)
    actor = saved_actor(saved, name, spec)
    model = onnx_export.export(actor, deterministic, package)
    onnx_export.verify(model, actor, package)
    files.write(output, model.SerializeToString())
    logger.info("Exported %s, from step %d of %s.", output, saved.step, saved.path)
    if any(sensor.kind == "entities" for sensor in spec.sensors):
        logger.info(
            "It reads buffer sensors as com.unity.ml-agents %s gives them. For another version, "
            "add --unity-package.",
            "2.x" if scrambles(package) else "3.0 or later",
        )
    return output


def require_output(output: str | PathLike[str], unity_package: str | None, *, force: bool) -> Path:
    # Strict, since Unity's own version, a release's number or ML-Agents' Python version would
    # silently give the wrong model.
    if unity_package is not None and not _PACKAGE.fullmatch(str(unity_package)):
        raise ConfigError(
            "--unity-package takes a version of com.unity.ml-agents from 2.0 on, such as 2.0.1 or "
            f"4.0.0, not {unity_package!r}."
        )
    output = Path(output)
    if output.suffix != ".onnx":
        raise ConfigError(f"Unity looks for the ending .onnx, which {output} lacks. Add it.")
    if output.exists() and not force:
        raise RunError(f"{output} already exists. Choose another name, or add --force.")
    return output


def find_checkpoint(given: Path, results: Path, behavior: str | None) -> Saved:
    """One behavior's newest weights at `given`, which a running trainer is asked for."""
    path = next((each for each in (given, results / given) if each.exists()), None)
    if path is None:
        require_short(given, Path(results, given))
        raise RunError(
            f"There is no checkpoint or run at {given}, nor in {results}. Check the path."
        )
    if path.suffix == ".onnx":
        raise RunError(f"{path} is already a model, not a checkpoint. Name its run, or a .pt file.")
    if not path.is_dir():
        return read_newest([path])
    run = RunFolder(path)
    folders = [each for each in (BehaviorFolder(path), *run.behaviors()) if each.checkpoints()]
    live = {file_name(name): each for name, each in newest_weights(run).items()}
    names = list(live) or [each.path.name for each in folders]
    if not names:
        raise RunError(f"There is no checkpoint in {path}. Name a run, or a .pt file.")
    if behavior is None and len(names) > 1:
        raise ConfigError(f"Choose which to export with --behavior: {', '.join(names)}.")
    name = names[0] if behavior is None else file_name(behavior)
    if name not in names:
        raise RunError(
            f"{path} has no checkpoint for {behavior!r}, only for: {', '.join(names)}."
            f"{did_you_mean(name, names)}"
        )
    return live[name] if live else read_newest(folders[names.index(name)].checkpoints())


def _ask_game(
    settings: Settings, source: "GymSource | None", name: str, is_required: bool
) -> tuple[str, BehaviorSpec, str | None]:
    """Start the game for the name and spec of `name` or its only behavior, and its package."""
    with closing(open_environment(settings, None, (), source)) as game:
        try:
            game.reset()
            while not game.receive().steps:
                game.send({})
        except GameClosed:
            raise GameError("The game closed before any agent asked for a decision.") from None
        specs = dict(game.specs)
        package = game.package_version if isinstance(game, UnityGame) else None
    if name not in specs:
        if is_required or len(specs) > 1:
            raise GameError(
                f"The game has no behavior {name!r} at its start. Choose with --behavior: "
                f"{', '.join(specs)}."
            )
        (name,) = specs
    return name, specs[name], package
