"""The trainer's end of the pipe to its guardian, which lives for as long as any game does."""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tiltyard.envs.unity.connection import watchdog as guardian

logger = logging.getLogger(__name__)


class Custody:
    """The games that must die with this process."""

    def __init__(self) -> None:
        self._games: dict[str, int] = {}
        self._guardian: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def hold(self, mark: str, group: int = 0) -> None:
        """Call this before a launch, so that no instant is unguarded, and again with the group."""
        with self._lock:
            self._games[mark] = group
            self._tell()

    def release(self, mark: str) -> None:
        with self._lock:
            if self._games.pop(mark, None) is not None:
                self._tell()

    def disown(self) -> None:
        """In a forked child, whose copy of the pipe would hide its parent's death."""
        if self._guardian and self._guardian.stdin:
            self._guardian.stdin.close()
            self._guardian.returncode = 0  # it is not this process's to wait for
        self._games, self._guardian, self._lock = {}, None, threading.Lock()

    def _tell(self) -> None:
        line = " ".join(f"{mark}={group}" for mark, group in self._games.items())
        try:
            if self._guardian is None or self._guardian.poll() is not None:
                self._guardian = _start_guardian()
            assert self._guardian.stdin
            self._guardian.stdin.write(f"{line}\n".encode())
        except OSError as error:
            logger.warning("Players may outlive a trainer that is killed: %s.", error)
        if self._guardian and not self._games:
            with suppress(subprocess.TimeoutExpired):
                self._guardian.communicate(timeout=5)
            self._guardian = None


def _start_guardian() -> subprocess.Popen[bytes]:
    """In a session or console of its own, so that what ends the trainer's does not end it."""
    psutil_folder = Path(psutil.__file__).parents[1]  # -S saves time, but leaves it off the path
    age = max(0.0, time.time() - psutil.Process().create_time())
    return subprocess.Popen(
        [sys.executable, "-S", "-P", guardian.__file__, str(psutil_folder), str(age)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


custody = Custody()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=custody.disown)
