"""Temporary folders for processes that are killed rather than closed, as Ray's actors are."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

_PREFIX = "tiltyard-scratch-"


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
