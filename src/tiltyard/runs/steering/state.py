"""`state.json`: whether a run or an experiment is going on, and how far it has come."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel, Field

from tiltyard.runs import files

STATE_FILE = "state.json"
_SILENT_SECONDS = (
    60  # after which a process on another machine, or in a container, is taken to be dead
)
_KILLED = "It was killed, or its machine went down."

Phase = Literal["running", "finished", "stopped", "failed"]


def _pid_namespace() -> str:
    """A container on Linux may have its host's name, but has process ids of its own."""
    with suppress(OSError):
        return str(Path("/proc/self/ns/pid").readlink())
    return ""


class BehaviorState(BaseModel):
    steps: int
    max_steps: int | None = None  # None while only the clock or a plateau will end it
    score: float | None = None
    steps_per_second: float | None = None


class State(BaseModel):
    state: Phase = "running"
    error: str | None = None
    seconds_left: float | None = None
    # Of a run.
    is_replacing: bool = False  # under --force, while the folder still holds the earlier run
    is_copy: bool = False  # of the state on a Ray node, whose trainer sees no requests from here
    behaviors: dict[str, BehaviorState] = {}
    lessons: dict[str, int] = {}
    stages: dict[str, float] = {}  # the seconds that each has taken
    # Of an experiment.
    runs: list[str] = []  # the ids of those that it has started
    runs_left: int = 0
    # Who wrote this, and when.
    host: str = Field(default_factory=socket.gethostname)
    pid_namespace: str = Field(default_factory=_pid_namespace)
    pid: int = Field(default_factory=os.getpid, gt=0, lt=2**31)
    process_started: float = Field(default_factory=lambda: psutil.Process().create_time())
    started: float = 0.0  # this session of training: a resume or --force begins another
    written: float = 0.0


def read_state(folder: Path) -> State | None:
    """None if there is none to read. What was killed has no say, so this gives it as failed."""
    state = _read(folder)
    if state and state.state == "running" and not _is_alive(state):
        state = _read(folder) or state  # it may have ended in good order meanwhile
        if state.state == "running" and not _is_alive(state):
            return state.model_copy(update={"state": "failed", "error": _KILLED})
    return state


def is_running(folder: Path) -> bool:
    state = read_state(folder)
    return state is not None and state.state == "running"


def _read(folder: Path) -> State | None:
    with suppress(OSError, ValueError):
        return State.model_validate_json(files.read(folder / STATE_FILE))
    return None


def _is_alive(state: State) -> bool:
    is_recent = time.time() - state.written < _SILENT_SECONDS
    if (state.host, state.pid_namespace) != (socket.gethostname(), _pid_namespace()):
        return is_recent
    with suppress(psutil.Error):
        process = psutil.Process(state.pid)
        # Ids are reused, and a start time moves when the clock is set.
        is_same = abs(process.create_time() - state.process_started) < 1 or is_recent
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    return False
