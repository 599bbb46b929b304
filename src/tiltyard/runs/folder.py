"""Where a run keeps its files, and who may overwrite them."""

import unicodedata
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tiltyard.errors import RunError
from tiltyard.runs import in_use
from tiltyard.runs.files import PARTIAL_SUFFIX, delete, move
from tiltyard.runs.naming import file_name, unused
from tiltyard.runs.record import CONFIGURATION, EVENTS, LOGS, STATUS, Record, is_numbered
from tiltyard.system.paths import is_link, require_short

# In a search's folder. The report reads what the search writes.
STUDY_FILE = "study.log"
SEARCH_FILE = "search.json"


@dataclass(frozen=True)
class BehaviorFolder:
    path: Path

    @property
    def latest(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def spare(self) -> Path:
        """A second copy of `latest`, while that is newer than any numbered checkpoint."""
        return self.path / "checkpoint-spare.pt"

    @property
    def final_model(self) -> Path:
        return self.path.with_name(f"{self.path.name}.onnx")

    @property
    def best(self) -> Path:
        return self.path / f"{self.path.name}-best.pt"

    @property
    def best_model(self) -> Path:
        return self.path.with_name(f"{self.path.name}-best.onnx")

    @property
    def replay(self) -> Path:
        return self.path / "last_replay_buffer.npz"

    def checkpoint(self, step: int) -> Path:
        return self.path / f"{self.path.name}-{step}.pt"

    def model(self, step: int) -> Path:
        return self.checkpoint(step).with_suffix(".onnx")

    def has_step(self, step: int) -> bool:
        return any(file.is_file() for file in self._numbered([step]))

    def saved_steps(self) -> list[int]:
        """The steps at which the run saved a checkpoint or model that is there, oldest first."""
        return Record(self.path.parent).steps(self.path)

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        numbered = map(self.checkpoint, reversed(self.saved_steps()))
        paths = map(in_use.newest, (self.latest, self.spare, *numbered))
        return [path for path in paths if path.is_file()]

    def prune(self, keep: int, newest: int) -> None:
        """Leave `keep` steps up to `newest`, or all if `keep` is not positive or this is a link."""
        steps = [step for step in self.saved_steps() if step <= newest]
        old = self._numbered(steps[:-keep] if keep > 0 and not is_link(self.path) else [])
        for file in _versions([*old, self.spare]):
            with suppress(OSError):  # open in another program, on Windows: next time, then
                file.unlink()
        for file in self._partial():
            if not in_use.is_deferred(file):
                with suppress(OSError):
                    file.unlink()

    def set_aside(self, after: int) -> Path | None:
        """Move later checkpoints to a new folder, where no resume finds them, and return that."""
        later = self._numbered([step for step in self.saved_steps() if step > after])
        return self._move_into(f"after-{after}", [*later, self.spare, self.latest])

    def set_best_aside(self) -> Path | None:
        """Likewise for the best model and its checkpoint."""
        return self._move_into("earlier-best", [self.best_model, self.best])

    def has_own_best(self) -> bool:
        """People give that name to a copy of a model, too."""
        return self.best.is_file() or Record(self.path.parent).has_best(self.path)

    def names(self) -> set[str]:
        """Those that it takes up in the run's folder, as Windows and macOS compare them."""
        paths = self.path, self.final_model, self.best_model
        return {unicodedata.normalize("NFC", path.name).casefold() for path in paths}

    def longest_path(self) -> Path:
        """Of any file that a run may come to write."""
        model = self.model(10**9)
        return model.with_name(model.name + PARTIAL_SUFFIX)

    def weights(self) -> list[Path]:
        """Its models and checkpoints."""
        return [file for file in self._weights() if file.is_file()]

    def results(self) -> list[Path]:
        """The files that training wrote, and none that the user put beside them."""
        others = [*self.path.glob(f"{EVENTS}*"), *self._partial()]
        return _versions([*self._weights(), self.replay, *others])

    def _weights(self) -> list[Path]:
        best = [self.best_model, self.best] if self.has_own_best() else []
        numbered = self._numbered(self.saved_steps())
        return [self.final_model, *best, self.latest, self.spare, *numbered]

    def _move_into(self, name: str, files: list[Path]) -> Path | None:
        folder, files = unused(self.path / name), _versions(files)
        move({file: folder / file.name for file in files})
        return folder if files else None

    def _partial(self) -> list[Path]:
        """What a kill in the middle of a save has left."""
        own = {each.name for each in (self.latest, self.spare, self.best, self.replay)}
        files = self.path.glob(f"*{PARTIAL_SUFFIX}")
        return [each for each in files if each.stem in own or is_numbered(each.with_suffix(""))]

    def _numbered(self, steps: list[int]) -> list[Path]:
        return [*map(self.checkpoint, steps), *map(self.model, steps)]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def logs(self) -> Path:
        return self.path / LOGS

    @property
    def configuration(self) -> Path:
        return self.path / CONFIGURATION

    @property
    def status(self) -> Path:
        return self.logs / STATUS

    @property
    def timers(self) -> Path:
        return self.logs / "timers.json"

    @property
    def analytics(self) -> Path:
        return self.logs / "analytics.jsonl"

    @property
    def diagnosis(self) -> Path:
        return self.logs / "diagnosis.json"

    @property
    def changes(self) -> Path:
        return self.logs / "changes.json"

    @property
    def tournament(self) -> Path:
        return self.logs / "tournament.json"

    @property
    def seeds(self) -> Path:
        """In the first run of several seeds, the folder for the state of them all."""
        return self.logs / "seeds"

    def behavior(self, name: str) -> BehaviorFolder:
        return BehaviorFolder(self.path / file_name(name))

    def behaviors(self) -> list[BehaviorFolder]:
        """Those that the run trained. Any other subfolder is the user's, or an earlier run's."""
        return list(map(BehaviorFolder, Record(self.path).behaviors()))

    def results(self) -> list[Path]:
        """Players' logs are not among them: a start that failed does not use up a run id."""
        own = self.configuration, self.status, self.timers, self.analytics, self.diagnosis
        files = _versions([*own, self.changes, self.tournament])
        return files + [file for behavior in self.behaviors() for file in behavior.results()]

    def remove(self, files: Iterable[Path], spared: Container[Path], to: Path | None) -> None:
        """Delete some of the results, or move them into `to`. `spared` are resolved paths."""
        links = {each.path for each in self.behaviors() if is_link(each.path)}
        own = [file for file in files if file.parent not in links]  # links lead outside
        own = [file for file in own if file.resolve() not in spared]
        kept = [x for x in own if not x.name.startswith(EVENTS)]  # TensorBoard would show them
        if to and kept:
            move({file: to / file.relative_to(self.path) for file in kept})
            RunFolder(to).logs.mkdir(exist_ok=True)
        for file in own:
            try:
                delete(file)
            except OSError as error:
                raise RunError(
                    f"--force cannot delete {file}: {error.strerror}. Choose another --run-id."
                ) from error

    def catch_up(self) -> None:
        """Put in place what an earlier process had to leave pending, where that is now possible."""
        for file in self.results():
            if (newest := in_use.newest(file)) != file:
                with suppress(OSError):
                    newest.replace(file)

    @property
    def _lock(self) -> Path:
        return self.logs / "trainer.lock"

    def lock_id(self) -> int | None:
        """It changes if the folder is moved or replaced while it is locked."""
        with suppress(OSError):
            return self._lock.stat().st_ino
        return None

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Keep a second trainer out. The system frees the lock however this process ends."""
        lock = FileLock(self._lock, timeout=wait)
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise RunError(
                f"Another trainer is using {self.path}. Stop it, or choose another --run-id."
            ) from None
        except OSError as error:
            require_short(self._lock)
            raise RunError(
                f"Cannot create {self.path}: {error.strerror}. "
                "Choose another --results-dir or --run-id."
            ) from error
        try:
            yield
        finally:
            lock.release()


def _versions(files: Iterable[Path]) -> list[Path]:
    """Those that exist, with any pending versions."""
    return [each for file in files for each in (file, in_use.pending(file)) if each.is_file()]
