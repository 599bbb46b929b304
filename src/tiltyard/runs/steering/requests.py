"""Asking a running trainer for something: a request is a file, and so is its reply."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel

from tiltyard.errors import ConfigError, RunError
from tiltyard.runs import files
from tiltyard.runs.steering.state import is_running

logger = logging.getLogger(__name__)

REQUESTS, REQUEST, TAKEN, REPLY = "requests", ".request", ".taken", ".reply"
POLL_SECONDS = 0.1
_NOTICE_SECONDS, _DEAF_SECONDS = 5, 30


class Request(BaseModel):
    command: Literal["stop", "save", "set", "weights"]
    changes: dict[str, str] = {}  # for set


class Reply(BaseModel):
    error: str | None = None
    lines: list[str] = []  # what was done
    files: dict[str, str] = {}  # by behavior: the name of the file that was written for it


class Ended(RunError):
    """The run was over before it answered."""


class NoAnswer(RunError):
    pass


@dataclass(frozen=True)
class Call:
    """One request. All of its files have its stem, so the caller can clear them away."""

    folder: Path  # the one that holds state.json
    stem: str = field(default_factory=lambda: f"{time.time_ns()}-{uuid4().hex[:8]}")

    def path(self, suffix: str) -> Path:
        return self.folder / REQUESTS / f"{self.stem}{suffix}"

    @property
    def is_withdrawn(self) -> bool:
        """Whether its caller has given up since the trainer took it in."""
        return not self.path(TAKEN).exists()

    def reply(self, reply: Reply) -> None:
        with suppress(RunError):  # a full disk must not end the training
            files.write(self.path(REPLY), reply.model_dump_json(), durable=False)


@contextmanager
def asking(
    folder: Path, request: Request, seconds: float = math.inf, *, quiet: bool = False
) -> Iterator[Reply]:
    """Waits for the reply. Files that came with it last as long as the block."""
    call = Call(folder)
    try:
        files.write(call.path(REQUEST), request.model_dump_json(), durable=False)
        reply = _wait_for_reply(call, seconds, quiet)
        if reply.error:
            raise (ConfigError if request.command == "set" else RunError)(reply.error)
        yield reply
    finally:
        for file in (folder / REQUESTS).glob(f"{call.stem}*"):
            with suppress(OSError):
                file.unlink()


def _wait_for_reply(call: Call, seconds: float, quiet: bool) -> Reply:
    start = time.monotonic()
    while True:
        time.sleep(POLL_SECONDS / 2)
        has_ended = not is_running(call.folder)  # first, so that a last reply is not missed
        with suppress(OSError, ValueError):
            return Reply.model_validate_json(call.path(REPLY).read_bytes())
        waited = time.monotonic() - start
        if has_ended:
            raise Ended("The run ended before it could answer.")
        if waited > _DEAF_SECONDS and call.path(REQUEST).exists():
            raise NoAnswer(
                f"The trainer has not read the request in {call.folder}. It may be suspended, or "
                "on a machine that does not share this folder."
            )
        if waited > seconds:
            raise NoAnswer("The trainer is waiting for its game, or making a long update.")
        if waited > _NOTICE_SECONDS and not quiet:
            quiet = True
            logger.info("Waiting for the run's next step. Its game may be starting, or paused.")
