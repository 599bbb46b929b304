"""Keeping the files of `mlagents-learn`, which a resumed run would overwrite or prune."""

import filecmp
import logging
import shutil
from pathlib import Path

from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import Checkpoint, Saved
from tiltyard.runs.files import PARTIAL_SUFFIX, replacing
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import deferring, retry
from tiltyard.runs.naming import namesakes
from tiltyard.runs.record import EVENTS

logger = logging.getLogger(__name__)

FOLDER = "mlagents-original"


def back_up(saved: Saved) -> None:
    """If it is from ML-Agents, copy its whole run into a subfolder, unless that has been done.

    The copy has its own `run_logs`. That makes it a run in its own right, which can be exported or
    started from, and which nothing done to the run around it will touch.
    """
    if isinstance(saved, Checkpoint):
        return
    run = saved.run
    name = saved.path.absolute().relative_to(run.path)
    try:
        # There is more than one only if mlagents-learn has trained here again since.
        for copy in namesakes(run.path / FOLDER):
            if not copy.exists():
                _copy(run, copy)
                logger.info("ML-Agents' own files are kept in %s.", copy)
                return
            if (copy / name).is_file() and filecmp.cmp(saved.path, copy / name, shallow=False):
                return
    except OSError as error:
        raise RunError(
            f"Cannot keep a copy of ML-Agents' files in {run.path}: {error.strerror or error}. "
            "They are unharmed. Check the disk's free space and the folder's permissions."
        ) from error


def _copy(run: RunFolder, target: Path) -> None:
    """Under another name until it is whole, so that a crash cannot leave half taken for all."""
    partial = RunFolder(target.with_name(target.name + PARTIAL_SUFFIX))
    shutil.rmtree(partial.path, ignore_errors=True)
    partial.logs.mkdir(parents=True, exist_ok=True)
    with deferring():  # whose end waits, so that no file is left pending in a renamed folder
        for file in run.results():
            # Resuming keeps event files, and TensorBoard would show a copy as a second run.
            if not file.name.startswith(EVENTS):
                with (
                    file.open("rb") as old,
                    replacing(partial.path / file.relative_to(run.path)) as new,
                ):
                    shutil.copyfileobj(old, new)
    retry(lambda: partial.path.rename(target))  # refused while a scanner has a file in it open
