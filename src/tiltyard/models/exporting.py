"""Writing the model of any checkpoint, ours or ML-Agents', without training."""

import logging
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.acting import export as onnx_export
from tiltyard.acting.entity_order import scrambles
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.opening import GymSource, open_environment, path_and_source
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.errors import GameError
from tiltyard.models.arguments import find_checkpoint, require_output
from tiltyard.models.difficulty import export_levels
from tiltyard.runs import files
from tiltyard.runs.policies import saved_actor, saved_package, saved_spec
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)


def export(
    checkpoint: str | PathLike[str],
    output: str | PathLike[str],
    *,
    skill: float | None = None,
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

    With `skill`, the model is a weaker one, and `flags` may be any of `export_levels`' arguments.
    """
    if skill is not None:
        flags |= {"env": env, "editor": editor, "behavior": behavior, "force": force}
        flags |= {"deterministic": deterministic, "unity_package": unity_package}
        return export_levels(checkpoint, output, [skill], **flags)[0].path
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
