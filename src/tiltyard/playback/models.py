"""Finding exported models: one `.onnx` file, or those of a run."""

import logging
from pathlib import Path

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError, RunError
from tiltyard.runs.folder import BehaviorFolder, RunFolder
from tiltyard.runs.status import Status

logger = logging.getLogger(__name__)


def find_models(given: Path, results: Path, *, best: bool) -> "Path | RunModels":
    """Find the model file or the run at `given`, in the working folder or in `results`."""
    candidates = given, results / given
    for path in candidates:
        if path.is_file():
            if path.suffix == ".pt":
                raise ConfigError(f"{path} is a checkpoint. Make its model with tiltyard export.")
            if best:
                raise ConfigError(f"--best chooses among a run's models, but {path} is a file.")
            return path
        if _is_run(path):
            return RunModels(RunFolder(path), best=best)
    for path in filter(Path.is_dir, candidates):
        if inside := _runs_in(path):
            raise RunError(f"{path} holds several runs. Name one, such as {path / inside[0]}.")
        raise RunError(f"{path} is not a run, and holds none. Name a run or an .onnx file.")
    beside = [str(given.parent / name) for name in _runs_in(given.parent)]
    beside += map(str, given.parent.glob("*.onnx"))
    guess = did_you_mean(str(given), [*_runs_in(results), *beside]) or " Check the path."
    raise RunError(f"There is no model or run at {given}, nor in {results}.{guess}")


class RunModels:
    """A run's model for each behavior. Only reads, so the run may still be training."""

    def __init__(self, run: RunFolder, *, best: bool) -> None:
        self.run = run
        self.status = Status(run, keep=True)
        self._best = best
        self._folders = [each for each in run.behaviors() if _has_model(each)]
        self._played: set[BehaviorFolder] = set()
        if not self._folders:
            raise RunError(f"{run.path} has no model yet. One is saved with each checkpoint.")
        if best and not any(each.best_model.is_file() for each in self._folders):
            raise RunError(f"{run.path} has no best model. Leave out --best to play its last.")

    @property
    def unplayed(self) -> list[str]:
        """The behaviors whose models have not been asked for."""
        return [each.path.name for each in self._folders if each not in self._played]

    def file(self, behavior: str, *, alone: bool) -> Path:
        """The model for `behavior`. If `alone` in its game, a run's only model will do."""
        folder = self.run.behavior(behavior)
        if folder not in self._folders:
            if not (alone and len(self._folders) == 1 and not self._played):
                raise RunError(
                    f"{self.run.path} has no model for the behavior {behavior!r}, only for: "
                    f"{', '.join(each.path.name for each in self._folders)}. Check the game."
                )
            (folder,) = self._folders
        self._played.add(folder)
        return self._choose(folder, behavior)

    def _choose(self, folder: BehaviorFolder, behavior: str) -> Path:
        if self._best:
            if folder.best_model.is_file():
                return folder.best_model
            logger.warning("%s has no best model, so it plays its last.", behavior)
        numbered = _numbered_models(folder)
        if numbered and (not folder.final_model.is_file() or self._saved_since_final(behavior)):
            logger.warning(
                "%s is still training or was killed, so its newest model is %s.",
                *(self.run.path, numbered[-1]),
            )
            return numbered[-1]
        if not folder.final_model.is_file():
            raise RunError(f"{self.run.path} has only a best model for {behavior!r}. Add --best.")
        return folder.final_model

    def _saved_since_final(self, behavior: str) -> bool:
        """Whether a checkpoint is newer than the final model, as during a resumed run."""
        saved = self.status.get(behavior, "checkpoints", [])
        final = self.status.get(behavior, "final_checkpoint", None)
        return bool(saved and final and saved[-1]["steps"] != final["steps"])


def _numbered_models(folder: BehaviorFolder) -> list[Path]:
    return [path for path in map(folder.model, folder.saved_steps()) if path.is_file()]


def _has_model(folder: BehaviorFolder) -> bool:
    return any(
        map(Path.is_file, (folder.final_model, folder.best_model, *_numbered_models(folder)))
    )


def _is_run(path: Path) -> bool:
    run = RunFolder(path)
    has_models = any(map(_has_model, run.behaviors()))
    return has_models or (run.configuration.is_file() and not _runs_in(path))


def _runs_in(folder: Path) -> list[str]:
    """List the runs in `folder`, two levels deep, since an experiment's may be in a subfolder."""
    found = [*folder.glob("*/configuration.yaml"), *folder.glob("*/*/configuration.yaml")]
    return sorted(file.parent.relative_to(folder).as_posix() for file in found)
