"""Temporary files and folders that a killed process does not leave behind for good."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from filelock import FileLock

_PREFIX = "tiltyard-scratch-"


def temporary_file(folder: Path) -> IO[bytes]:
    """The system deletes it however this process ends.

    On Windows, `tempfile` takes a refusal for a name that is taken, and tries two billion others.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_BINARY | os.O_TEMPORARY
        return os.fdopen(os.open(folder / f".{uuid4().hex[:12]}.tmp", flags), "r+b")
    return tempfile.TemporaryFile(dir=folder)


class Scratch:
    """A folder with a lock file. Making one removes leftovers, whose locks are free."""

    def __init__(self) -> None:
        home = Path(tempfile.gettempdir())
        for other in home.glob(f"{_PREFIX}*/"):
            with suppress(OSError):  # in use, or another user's
                _remove(other, _lock(other))
        self.path = home / f"{_PREFIX}{uuid4().hex}"
        self._lock = _lock(self.path)
        self.path.mkdir(mode=0o700)

    def remove(self) -> None:
        _remove(self.path, self._lock)


def _lock(folder: Path) -> FileLock:
    lock = FileLock(f"{folder}.lock", timeout=0)
    lock.acquire()
    return lock


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
