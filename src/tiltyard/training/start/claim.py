"""When a run may write to its folder.

The rule is that trained weights are replaced only by trained weights, and only when asked.
"""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from tiltyard.errors import RunError
from tiltyard.runs.naming import unused
from tiltyard.runs.status import Status
from tiltyard.training.start.starting_point import StartingPoint

logger = logging.getLogger(__name__)


class FolderClaim:
    """A folder that holds a run is left untouched until `take`, which follows the first update.

    Under --force the earlier run then moves to a subfolder. It is deleted only once every behavior
    of the new run has saved trained weights.
    """

    def __init__(self, start: StartingPoint) -> None:
        self._start, self._run = start, start.run
        self._replaced = unused(self._run.path / "replaced")
        self.was_empty = not self._run.results()
        self.is_held = False

    @property
    def displaces_a_run(self) -> bool:
        return self._start.replaces_run and not self.was_empty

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

    def make_way(self, behavior: str) -> None:
        """Models whose behavior has no folder are known only by the name that the game gives."""
        if self._start.replaces_run:
            self._move(self._run.behavior(behavior).weights(), keep=True)

    def after_save(self) -> None:
        if self._replaced.is_dir() and Status(self._run, keep=True).is_all_trained:
            shutil.rmtree(self._replaced, ignore_errors=True)

    def close(self) -> None:
        if self._replaced.is_dir():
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
        logger.info("Nothing was learned, so %s is left as it was.", self._run.path)

    def _move(self, files: Iterable[Path], *, keep: bool) -> None:
        self._run.remove(files, self._start.needed_files(), self._replaced if keep else None)
