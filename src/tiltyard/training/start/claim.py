"""When a run may write to its folder.

The rule is that trained weights are replaced only by trained weights, and only when asked.
"""

import logging
import shutil
from collections.abc import Container, Iterable
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path

from tiltyard.errors import RunError
from tiltyard.runs.naming import namesakes
from tiltyard.runs.record import Record
from tiltyard.runs.status import Status
from tiltyard.system.paths import require_short
from tiltyard.training.start.starting_point import StartingPoint

logger = logging.getLogger(__name__)


class FolderClaim:
    """A folder that holds a run is left untouched until `take`, which follows the first update.

    Under --force the earlier run then moves to a subfolder. It is deleted only once every behavior
    of the new run has saved trained weights.
    """

    def __init__(self, start: StartingPoint) -> None:
        self._start, self._run = start, start.run
        self._replaced: Path | None = None  # once it holds the earlier run
        self._folders: set[Path] = set()  # of the game's behaviors
        self.was_empty = not self._run.results()
        self.is_held = False
        self._lock, self._lock_id = ExitStack(), self._run.lock_id()

    @property
    def displaces_a_run(self) -> bool:
        return self._start.replaces_run and not self.was_empty

    def require_own_files(self, behaviors: Iterable[str], resumed: Container[str]) -> None:
        """Refuse a behavior whose files could not be saved, or would be those of another."""
        record, earlier = Record(self._run.path), self._start.replaces_run
        names = {*behaviors, *map(record.name_of, [] if earlier else record.behaviors())}
        folders = {name: self._run.behavior(name) for name in sorted(names)}
        self._folders |= {each.path for each in folders.values()}
        require_short(*(each.longest_path() for each in folders.values()))
        for (first, one), (second, other) in combinations(folders.items(), 2):
            is_new = not (first in resumed and second in resumed)
            if is_new and one.names() & other.names():
                raise RunError(
                    f"The behaviors {first!r} and {second!r} would overwrite each other's files. "
                    "Rename one, so that they differ by more than case or the ending -best."
                )

    def check(self, behaviors: Iterable[str]) -> None:
        """For behaviors that are not resumed: models that they would overwrite need --force."""
        for behavior in behaviors:
            if weights := self._run.behavior(behavior).weights():
                if not self._start.replaces_run:
                    raise RunError(
                        f"{weights[0]} exists, but {behavior!r} has no checkpoint to resume, "
                        "so training would overwrite it. Choose another --run-id, or start again "
                        "with --force and without --resume."
                    )
                self.was_empty = False

    def take(self) -> None:
        if self._start.replaces_run and not self.is_held:
            is_trained = Status(self._run, keep=True).has_trained_weights
            self._move(self._run.results(), keep=is_trained)
        self.is_held = True

    def regain(self) -> bool:
        """If the folder has been renamed, moved or deleted, take a new one, and say that it has."""
        if self._run.lock_id() == self._lock_id:
            return False
        self._lock.close()
        self._lock.enter_context(self._run.locked())
        self._lock_id = self._run.lock_id()
        logger.warning(
            "%s was moved or deleted during training. The run carries on in a new folder of that "
            "name, without its earlier checkpoints and charts.",
            self._run.path,
        )
        return True

    def make_way(self, behavior: str) -> None:
        """Models whose behavior has no folder are known only by the name that the game gives."""
        folder = self._run.behavior(behavior)
        if self._start.replaces_run:
            self._move(folder.results(), keep=True)
        if not folder.has_own_best() and (aside := folder.set_best_aside()):
            logger.info("Moved %s, which this run did not write, to %s.", folder.best_model, aside)

    def after_save(self) -> None:
        if self._replaced and Status(self._run, keep=True).is_all_trained:
            shutil.rmtree(self._replaced, ignore_errors=True)
            if not self._replaced.exists():  # or else a file is in use, until a later save
                self._replaced = None

    def close(self) -> None:
        self._lock.close()
        if not (self._replaced and self._replaced.is_dir()):
            return
        if Status(self._run, keep=True).is_all_trained:
            logger.warning("Delete %s, which another program was using.", self._replaced)
        else:
            logger.warning(
                "This run has not trained every behavior, so the one that it replaces is kept in "
                "%s.",
                self._replaced,
            )

    def give_up(self) -> None:
        """The run learned nothing. Leave the folder as it was found."""
        if self.is_held and self.was_empty:
            self._move(self._run.results(), keep=False)
        self.is_held = False
        self._lock.close()
        logger.info("Nothing was learned, so %s is left as it was.", self._run.path)

    def _move(self, files: list[Path], *, keep: bool) -> None:
        if keep and files and not self._replaced:
            places = namesakes(self._run.path / "replaced")
            self._replaced = next(x for x in places if not (x.exists() or x in self._folders))
        self._run.remove(files, self._start.needed_files(), self._replaced if keep else None)
