"""Starts the watchdog process, and tells it which games to kill if the trainer dies."""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tiltyard.envs.unity.connection import watchdog

logger = logging.getLogger(__name__)


class WatchdogClient:
    """Lists the games that must die with this process. The watchdog runs while there are any."""

    def __init__(self) -> None:
        self._games: dict[str, int] = {}
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def watch(self, mark: str, group: int = 0) -> None:
        """Watch a game. Call it before the launch, to leave no gap, and again with the group."""
        with self._lock:
            self._games[mark] = group
            self._send_games()

    def unwatch(self, mark: str) -> None:
        with self._lock:
            if self._games.pop(mark, None) is not None:
                self._send_games()

    def detach(self) -> None:
        """Close a forked child's copy of the pipe, which would hide its parent's death."""
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
            self._watchdog.returncode = 0  # it is not this process's to wait for
        self._games, self._watchdog, self._lock = {}, None, threading.Lock()

    def _send_games(self) -> None:
        line = " ".join(f"{mark}={group}" for mark, group in self._games.items())
        try:
            if self._watchdog is None or self._watchdog.poll() is not None:
                self._watchdog = _start_watchdog()
            assert self._watchdog.stdin
            self._watchdog.stdin.write(f"{line}\n".encode())
        except OSError as error:
            logger.warning("Players may outlive a trainer that is killed: %s.", error)
        if self._watchdog and not self._games:
            with suppress(subprocess.TimeoutExpired):
                self._watchdog.communicate(timeout=5)
            self._watchdog = None


def _start_watchdog() -> subprocess.Popen[bytes]:
    """Start the watchdog in its own session or console, so that it outlives the trainer's."""
    psutil_folder = Path(psutil.__file__).parents[1]  # -S saves time, but leaves it off the path
    age = max(0.0, time.time() - psutil.Process().create_time())
    return subprocess.Popen(
        [sys.executable, "-S", "-P", watchdog.__file__, str(psutil_folder), str(age)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


watchdog_client = WatchdogClient()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=watchdog_client.detach)
