"""Where a run keeps its files, and who may overwrite them."""

import re
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tiltyard.errors import RunError
from tiltyard.runs.files import PARTIAL_SUFFIX
from tiltyard.runs.naming import file_name, unused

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
        """The steps that have a checkpoint or a model, oldest first."""
        pattern = re.compile(rf"{re.escape(self.path.name)}-([1-9][0-9]*|0)\.(pt|onnx)")
        matches = (pattern.fullmatch(file.name) for file in self.path.glob("*"))
        return sorted({int(match[1]) for match in matches if match})

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        numbered = map(self.checkpoint, reversed(self.saved_steps()))
        return [path for path in (self.latest, self.spare, *numbered) if path.is_file()]

    def prune(self, keep: int, newest: int) -> None:
        """Leave `keep` steps up to `newest`, or all if `keep` is not positive or this is a link."""
        steps = [step for step in self.saved_steps() if step <= newest]
        old = self._numbered(steps[:-keep] if keep > 0 and not self.path.is_symlink() else [])
        for file in (*old, self.spare, *self.path.glob(f"*{PARTIAL_SUFFIX}")):
            with suppress(OSError):  # open in another program, on Windows: next time, then
                file.unlink(missing_ok=True)

    def set_aside(self, after: int) -> Path | None:
        """Move later checkpoints to a new folder, where no resume finds them, and return that."""
        later = self._numbered([step for step in self.saved_steps() if step > after])
        return self._move_into(f"after-{after}", [*later, self.spare, self.latest])

    def set_best_aside(self) -> Path | None:
        """Likewise for the best model and its checkpoint."""
        return self._move_into("earlier-best", [self.best_model, self.best])

    def weights(self) -> list[Path]:
        """Its models and checkpoints."""
        own = self.final_model, self.best_model, self.latest, self.spare, self.best
        return [file for file in (*own, *self._numbered(self.saved_steps())) if file.is_file()]

    def results(self) -> list[Path]:
        """The files that training wrote, and none that the user put beside them."""
        others = [*self.path.glob("events.out.tfevents.*"), *self.path.glob(f"*{PARTIAL_SUFFIX}")]
        return self.weights() + [file for file in (self.replay, *others) if file.is_file()]

    def _move_into(self, name: str, files: list[Path]) -> Path | None:
        folder, files = unused(self.path / name), [file for file in files if file.is_file()]
        try:
            for file in files:
                _move(file, folder / file.name)
        except OSError as error:
            raise RunError(f"Cannot move {error.filename} aside: {error.strerror}.") from error
        return folder if files else None

    def _numbered(self, steps: list[int]) -> list[Path]:
        return [*map(self.checkpoint, steps), *map(self.model, steps)]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def logs(self) -> Path:
        return self.path / "run_logs"

    @property
    def configuration(self) -> Path:
        return self.path / "configuration.yaml"

    @property
    def status(self) -> Path:
        return self.logs / "training_status.json"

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
        # A folder with its own run_logs is another run.
        folders = [each for each in sorted(self.path.glob("*")) if each.is_dir()]
        return [
            BehaviorFolder(each)
            for each in folders
            if each != self.logs and not (each / "run_logs").exists()
        ]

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

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Keep a second trainer out. The system frees the lock however this process ends."""
        lock = FileLock(self.logs / "trainer.lock", timeout=wait)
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
