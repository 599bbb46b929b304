"""Files that another program has open, which Windows refuses to replace, move or delete.

Virus scanners, OneDrive, Unity's importer and Excel all hold files, for a moment or for hours.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from tiltyard.errors import RunError

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

BRIEF_SECONDS, SHORT_SECONDS, LONG_SECONDS = 0.25, 3.0, 15.0
_POLL_SECONDS = 0.05
CAUSE = "is open in another program, or is read-only"


class FileInUse(RunError):
    pass


def retry(action: Callable[[], Result], seconds: float | None = None) -> Result:
    """Repeat it while it is refused, by default for `LONG_SECONDS`."""
    deadline = time.monotonic() + (LONG_SECONDS if seconds is None else seconds)
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(_POLL_SECONDS)
    return action()


def pending(path: Path) -> Path:
    """Where the new version of a file waits, while the old one cannot be replaced."""
    return path.with_stem(f"{path.stem}.pending")


def newest(path: Path) -> Path:
    """The file, or its pending version. A stale one stays if it cannot be deleted either."""
    with suppress(OSError):
        written = pending(path).stat().st_mtime_ns
        if not path.exists() or written >= path.stat().st_mtime_ns:
            return pending(path)
    return path


def replace(source: Path, path: Path) -> None:
    source.replace(path)
    with suppress(OSError):
        pending(path).unlink()


def not_replaced(path: Path, source: Path) -> str:
    return (
        f"{path} {CAUSE}, so the new version is saved as {source}. Close that program, and rename "
        "the new file."
    )


class Backlog:
    """The changes that were refused: for each file, its replacement, or None to delete it."""

    def __init__(self) -> None:
        self._changes: dict[Path, Path | None] = {}
        self._announced: set[Path] = set()
        self._lock = threading.Lock()

    def add(self, path: Path, source: Path | None) -> None:
        with self._lock:
            self._changes[path] = source
        if source and path not in self._announced:
            self._announced.add(path)
            logger.info("%s %s. It will be replaced as soon as it can be.", path, CAUSE)

    def cancel(self, *paths: Path) -> None:
        with self._lock:
            for path in paths:
                self._changes.pop(path, None)

    def needs(self, source: Path) -> bool:
        with self._lock:
            return source in self._changes.values()

    def attempt(self) -> None:
        with self._lock:
            for path, source in list(self._changes.items()):
                with suppress(OSError):
                    with suppress(FileNotFoundError):  # the user has seen to it
                        replace(source, path) if source else path.unlink()
                    del self._changes[path]

    def finish(self) -> None:
        deadline = time.monotonic() + LONG_SECONDS
        self.attempt()
        if waiting := [str(path) for path, source in self._changes.items() if source]:
            logger.info("Waiting up to %g s to replace %s.", LONG_SECONDS, ", ".join(waiting))
        while any(self._changes.values()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self.attempt()
        for path, source in self._changes.items():
            left = f"{path} is out of date, but it {CAUSE}. Close that program, and delete it."
            logger.warning("%s", not_replaced(path, source) if source else left)
        self.cancel(*self._changes)


current_backlog: ContextVar[Backlog | None] = ContextVar("backlog", default=None)


def is_deferred(source: Path) -> bool:
    """Whether this file is still to replace another."""
    backlog = current_backlog.get()
    return backlog is not None and backlog.needs(source)


def finish_deferred() -> None:
    """Wait now, as the end of `deferring` would, so that each file has the name that it keeps."""
    if backlog := current_backlog.get():
        backlog.finish()


@contextmanager
def deferring() -> Iterator[None]:
    """In this block, `files` neither waits for a file in use nor fails. A thread tries it again.

    The end of the block waits for what is left, and then warns of it.
    """
    backlog, has_ended = Backlog(), threading.Event()

    def keep_trying() -> None:
        while not has_ended.wait(BRIEF_SECONDS):
            backlog.attempt()

    thread = threading.Thread(target=keep_trying, name="files-in-use", daemon=True)
    thread.start()
    token = current_backlog.set(backlog)
    try:
        yield
    finally:
        current_backlog.reset(token)
        has_ended.set()
        thread.join()
        backlog.finish()
