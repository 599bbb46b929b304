"""Finding the models that a name stands for. It only reads, so a run may still be training."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

from tiltyard.acting.scripts import Function, import_script
from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.game_names import is_script
from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError, RunError
from tiltyard.playback.models import RANDOM, Model, Models
from tiltyard.runs.folder import BehaviorFolder, RunFolder
from tiltyard.runs.in_use import newest
from tiltyard.runs.naming import file_name
from tiltyard.runs.status import Status
from tiltyard.runs.steering.state import is_running
from tiltyard.runs.steering.weights import newest_weights
from tiltyard.system.paths import require_short

logger = logging.getLogger(__name__)


Player = str | PathLike[str] | Function
_CHECK_THE_NAME = " Check the path. A script is named with a colon, as in bots:chase."


def find(name: Player, flags: Mapping[str, Any]) -> Path | RunFolder | Models:
    """The file or the run, in the working folder or the results folder, or a script or chance."""
    if callable(name):
        return _scripted(getattr(name, "__name__", type(name).__name__), name)
    results = load_settings(results_dir=flags.get("results_dir")).checkpoint_settings.results_dir
    given = Path(name)
    if name == RANDOM.name and not _is_run(Path(results, given)):
        return RANDOM
    candidates = given, results / given
    for path in candidates:
        if path.is_file() and path.suffix == ".py":
            raise ConfigError(f"Name the function that plays too, as in {given}:FUNCTION.")
        if path.is_file():
            return path
        if _is_run(path):
            return RunFolder(path)
    if is_script(str(name)):
        return _scripted(str(name), import_script(str(name)))
    for path in filter(Path.is_dir, candidates):
        if inside := _runs_in(path):
            raise RunError(f"{path} holds several runs. Name one, such as {path / inside[0]}.")
        raise RunError(f"{path} is not a run, and holds none. Name a run or an .onnx file.")
    if _is_run(first := Path(results, f"{given}-0")):
        raise RunError(f"{given} stands for several seeds. Name one, such as {first.name}.")
    beside = [str(given.parent / each) for each in _runs_in(given.parent)]
    beside += map(str, given.parent.glob("*.onnx"))
    guess = did_you_mean(str(given), [*_runs_in(Path(results)), *beside]) or _CHECK_THE_NAME
    require_short(*candidates)
    raise RunError(f"There is no model or run at {given}, nor in {results}.{guess}")


def find_models(name: Player, flags: Mapping[str, Any], *, best: bool) -> Models:
    """A checkpoint is played in its run's game, and an `.onnx` file in none."""
    found = find(name, flags)
    if isinstance(found, RunFolder):
        return run_models(found, best=best)
    if best:
        kind = f"{found} is a file" if isinstance(found, Path) else f"{found.name} is no run"
        raise ConfigError(f"--best chooses among a run's models, but {kind}.")
    if isinstance(found, Models):
        return found
    model, run = Model.read(found), run_of(found) if found.suffix == ".pt" else None
    others = other_models(run, found.parent.name)
    return Models(str(name), others | {found.parent.name: model} if others else model, run)


def find_all(players: Sequence[Player], flags: Mapping[str, Any], *, best: bool) -> list[Models]:
    """With distinct names. `best` is for the runs among them, and a file belongs to its run."""
    found: dict[str, Models] = {}
    for player in players:
        is_run = isinstance(place := find(player, flags), RunFolder)
        models = find_models(player, flags, best=best and is_run)
        if isinstance(place, Path) and isinstance(models.models, Model):
            models = replace(models, run=run_of(place))
        given = models.name if callable(player) else str(player)
        names = (given + f" ({copy})" * (copy > 1) for copy in range(1, len(players) + 1))
        name = next(each for each in names if each not in found)
        found[name] = replace(models, name=name)
    return list(found.values())


def other_models(run: RunFolder | None, folder: str) -> dict[str, Model]:
    """Those of a run's behaviors, but for the one whose folder has that name."""
    if run is None or [each.path.name for each in run.behaviors()] in ([], [folder]):
        return {}
    models = cast(Mapping[str, Model], run_models(run, quiet=True).models)
    return {name: model for name, model in models.items() if name != folder and folder in models}


def run_of(file: Path) -> RunFolder | None:
    runs = map(RunFolder, (file.parent, file.absolute().parent.parent))
    return next((run for run in runs if run.configuration.is_file()), None)


def run_models(run: RunFolder, *, best: bool = False, quiet: bool = False) -> Models:
    """Each behavior's model to ship, its newest weights while it trains, or else its `best`."""
    if not best and (live := newest_weights(run, quiet=quiet)):
        if not quiet:
            steps = ", ".join(f"{each.step:,}" for each in live.values())
            logger.info("%s is training. These are its weights at step %s.", run.path, steps)
        models = {file_name(k): Model(run.behavior(k).path, each) for k, each in live.items()}
        return Models(run.path.name, models, run)
    folders = folders_with_models(run)
    if best and not any(each.best_model.is_file() for each in folders):
        aside = next(run.path.glob("*/earlier-best*/*.onnx"), None)
        earlier = f" The one from before its game changed is {aside}." * bool(aside)
        raise RunError(f"{run.path} has no best model. Leave out --best to play its last.{earlier}")
    models = {each.path.name: Model.read(_choose(run, each, best, quiet)) for each in folders}
    return Models(run.path.name, models, run)


def saved_models(run: RunFolder, most: int) -> list[Models]:
    """A run's models from oldest to newest, evenly thinned, then its best and any live one."""
    if is_running(run.logs):
        live = Models("newest", run_models(run).models, run)
        has_saved = any(map(_has_model, run.behaviors()))
        return [*(_saved_models(run, most - 1) if has_saved else []), live]
    return _saved_models(run, most)


def _saved_models(run: RunFolder, most: int) -> list[Models]:
    files = {}
    for folder in folders_with_models(run):
        kept = _numbered_models(folder) or [folder.final_model] * folder.final_model.is_file()
        files[folder] = kept or [folder.best_model]
    longest = max(files.values(), key=len)
    has_best = any(
        each.best_model.is_file() and each.best_model not in files[each] for each in files
    )
    count = min(len(longest), most - has_best)
    found = []
    for index in range(count):
        share = index / (count - 1) if count > 1 else 1.0
        chosen = {each: own[round(share * (len(own) - 1))] for each, own in files.items()}
        name = longest[round(share * (len(longest) - 1))].stem
        models = {each.path.name: Model.read(file) for each, file in chosen.items()}
        found.append(Models(name, models, run))
    if has_best:
        found.append(Models("best", run_models(run, best=True).models, run))
    return found


def folders_with_models(run: RunFolder) -> list[BehaviorFolder]:
    if folders := list(filter(_has_model, run.behaviors())):
        return folders
    raise RunError(f"{run.path} has no model yet. One is saved with each checkpoint.")


def _scripted(name: str, function: Function) -> Models:
    return Models(name, Model(Path(name), None, function))


def _choose(run: RunFolder, folder: BehaviorFolder, best: bool, quiet: bool) -> Path:
    name, numbered = folder.path.name, _numbered_models(folder)
    if best and folder.best_model.is_file():
        return newest(folder.best_model)
    if best:
        logger.warning("%s has no best model, so it plays its last.", name)
    status = Status(run, keep=True)
    behavior = status.name_of(folder)
    if status.is_final_beaten(behavior) and folder.best_model.is_file():
        return newest(folder.best_model)
    if numbered and (not folder.final_model.is_file() or status.has_saved_since_final(behavior)):
        if not quiet:
            message = "%s is still training or was killed, so its newest model is %s."
            logger.warning(message, run.path, numbered[-1])
        return numbered[-1]
    if not folder.final_model.is_file():
        raise RunError(f"{run.path} has only a best model for {name!r}. Add --best.")
    return newest(folder.final_model)


def _numbered_models(folder: BehaviorFolder) -> list[Path]:
    return [path for path in map(folder.model, folder.saved_steps()) if path.is_file()]


def _has_model(folder: BehaviorFolder) -> bool:
    return any(
        map(Path.is_file, (folder.final_model, folder.best_model, *_numbered_models(folder)))
    )


def _is_run(path: Path) -> bool:
    run = RunFolder(path)
    has_begun = run.configuration.is_file() or is_running(run.logs)
    return any(map(_has_model, run.behaviors())) or (has_begun and not _runs_in(path))


def _runs_in(folder: Path) -> list[str]:
    """List the runs in `folder`, two levels deep, since an experiment's may be in a subfolder."""
    found = [*folder.glob("*/configuration.yaml"), *folder.glob("*/*/configuration.yaml")]
    return sorted(file.parent.relative_to(folder).as_posix() for file in found)
