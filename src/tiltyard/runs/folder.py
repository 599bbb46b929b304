"""Where a run keeps its files, and who may overwrite them."""

import shutil
import unicodedata
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tiltyard.errors import RunError
from tiltyard.runs.files import PARTIAL_SUFFIX
from tiltyard.runs.naming import file_name, unused
from tiltyard.runs.record import CONFIGURATION, EVENTS, LOGS, STATUS, Record, is_numbered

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

    def saved_steps(self) -> list[int]:
        """The steps at which the run saved a checkpoint or model that is there, oldest first."""
        return Record(self.path.parent).steps(self.path)

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        numbered = map(self.checkpoint, reversed(self.saved_steps()))
        return [path for path in (self.latest, self.spare, *numbered) if path.is_file()]

    def prune(self, keep: int, newest: int) -> None:
        """Leave `keep` steps up to `newest`, or all if `keep` is not positive or this is a link."""
        steps = [step for step in self.saved_steps() if step <= newest]
        old = self._numbered(steps[:-keep] if keep > 0 and not self.path.is_symlink() else [])
        for file in (*old, self.spare, *self._partial()):
            with suppress(OSError):  # open in another program, on Windows: next time, then
                file.unlink(missing_ok=True)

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

    def weights(self) -> list[Path]:
        """Its models and checkpoints."""
        best = [self.best_model, self.best] if self.has_own_best() else []
        own = self.final_model, *best, self.latest, self.spare
        return [file for file in (*own, *self._numbered(self.saved_steps())) if file.is_file()]

    def results(self) -> list[Path]:
        """The files that training wrote, and none that the user put beside them."""
        others = [*self.path.glob(f"{EVENTS}*"), *self._partial()]
        return self.weights() + [file for file in (self.replay, *others) if file.is_file()]

    def _move_into(self, name: str, files: list[Path]) -> Path | None:
        folder, files = unused(self.path / name), [file for file in files if file.is_file()]
        try:
            for file in files:
                _move(file, folder / file.name)
        except OSError as error:
            raise RunError(f"Cannot move {error.filename} aside: {error.strerror}.") from error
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
        files = [file for file in (*own, self.changes, self.tournament) if file.is_file()]
        return files + [file for behavior in self.behaviors() for file in behavior.results()]

    def remove(self, files: Iterable[Path], spared: Container[Path], to: Path | None) -> None:
        """Delete some of the results, or move them into `to`. `spared` are resolved paths."""
        links = {each.path for each in self.behaviors() if each.path.is_symlink()}
        own = [file for file in files if file.parent not in links]  # links lead outside
        # Event files first: they are the likeliest to be open, and a refusal then costs no weights.
        for file in sorted(own, key=lambda file: not file.name.startswith("events.")):
            try:
                if file.resolve() in spared:
                    continue
                if to is None or file.name.startswith("events."):  # TensorBoard would show them
                    file.unlink()
                else:
                    RunFolder(to).logs.mkdir(parents=True, exist_ok=True)
                    _move(file, to / file.relative_to(self.path))
            except OSError as error:
                raise RunError(
                    f"--force cannot delete {file}: {error.strerror}. Close TensorBoard, or "
                    "whatever else has it open, or choose another --run-id."
                ) from error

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
            raise RunError(
                f"Cannot create {self.path}: {error.strerror}. "
                "Choose another --results-dir or --run-id."
            ) from error
        try:
            yield
        finally:
            lock.release()


def _move(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(file, target)  # a behavior's folder may be a link to another disk
