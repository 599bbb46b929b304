"""Copying a run's final models to where the game loads them."""

import logging
from functools import partial
from pathlib import Path

from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import retry
from tiltyard.runs.status import Status

logger = logging.getLogger(__name__)


def deliver(model: Path, folder: Path, source: Path | None = None) -> None:
    """Copy it, or `source`, under its name. Unity's .meta beside it stays, with its references."""
    run, target = RunFolder(model.parent), folder / model.name
    untrained = [run.behavior(name).final_model for name in Status(run, keep=True).untrained]
    if model in untrained and target.exists():
        logger.warning("%s is untrained, so it does not replace %s.", model, target)
    else:
        files.write(target, retry(partial(files.read, source or model)))
        logger.info("Copied %s to %s.", source or model, target)
