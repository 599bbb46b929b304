"""Writing files so that a crash leaves the old one or the new one, never a mixture."""

import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from tiltyard.errors import RunError

logger = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
_RESERVED = re.compile(r"run_logs|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes `path`'s place once it is whole and on the disk."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Files saved earlier are unharmed. "
            "Check the disk's free space and the folder's permissions."
        ) from error


def write(path: Path, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode("utf-8", "replace") if isinstance(content, str) else content)


def write_json(path: Path, data: Any) -> None:
    write(path, json.dumps(data, indent=4) + "\n")


def deliver(file: Path, folder: Path) -> Path:
    """Copy a file under its own name. Unity's .meta beside it stays, and so do its references."""
    write(folder / file.name, file.read_bytes())
    logger.info("Copied %s to %s.", file, folder / file.name)
    return folder / file.name


def file_name(behavior: str) -> str:
    """The behavior's own name if that is safe on every system. It comes from the game."""
    safe = _UNSAFE.sub("_", behavior)[:100]
    if safe and safe == behavior and not _RESERVED.fullmatch(safe):
        return safe
    digest = hashlib.sha256(behavior.encode("utf-8", "replace")).hexdigest()[:8]
    return f"{safe.replace('.', '_')}-{digest}"


def namesakes(path: Path) -> Iterator[Path]:
    """`path`, and then `path-2`, `path-3` and so on."""
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name}-{number}")


def unused(path: Path) -> Path:
    return next(each for each in namesakes(path) if not each.exists())


def _replace(source: Path, target: Path) -> None:
    # Windows refuses while a virus scanner or Unity's importer has the target open.
    for pause in (0.05, 0.2, 1.0):
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    source.replace(target)
