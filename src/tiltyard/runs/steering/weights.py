"""The weights that a running trainer is acting with."""

import logging
from dataclasses import replace

from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.steering.requests import REQUESTS, Ended, NoAnswer, Request, asking
from tiltyard.runs.steering.state import read_state

logger = logging.getLogger(__name__)

_SECONDS = 60


def newest_weights(run: RunFolder, *, quiet: bool = False) -> dict[str, Checkpoint]:
    """By behavior, with only the actor in each. Empty unless the run is training, and answers."""
    state = read_state(run.logs)
    if state is None or state.state != "running" or state.is_copy:
        return {}
    found = {}
    try:
        with asking(run.logs, Request(command="weights"), _SECONDS, quiet=quiet) as reply:
            for name, file in reply.files.items():
                saved = read_checkpoint(run.logs / REQUESTS / file)
                assert isinstance(saved, Checkpoint)
                found[name] = replace(saved, path=run.behavior(name).path)
    except (Ended, NoAnswer) as error:
        if not quiet:
            logger.warning("%s did not give its newest weights. %s", run.path, error)
    return found
