"""Copying a run's models to where the game loads them."""

import logging
from functools import partial
from pathlib import Path

from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import retry
from tiltyard.runs.status import Status

logger = logging.getLogger(__name__)


def deliver(model: Path, folder: Path) -> None:
    """Copy a final model, or the one that beat it in the play-off, under the final model's name.

    Unity's .meta beside the target stays, with its references.
    """
    run, source, target = RunFolder(model.parent), model, folder / model.name
    status = Status(run, keep=True)
    name = next((x for x in status.behaviors if run.behavior(x).final_model == model), None)
    if name in status.untrained and target.exists():
        logger.warning("%s is untrained, so it does not replace %s.", model, target)
        return
    if name is not None and status.is_final_beaten(name):
        source = run.behavior(name).best_model
    files.write(target, retry(partial(files.read, source)))
    logger.info("Copied %s to %s.", source, target)
