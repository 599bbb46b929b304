"""Names for files: safe on every system, and not taken."""

import hashlib
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from tiltyard.config.files.limits import MAX_NAME, name_length

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
_RESERVED = re.compile(r"run_logs|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST = MAX_NAME - len("-1234567890.onnx.partial")


def file_name(behavior: str) -> str:
    """The behavior's own name if that is safe on every system. It comes from the game."""
    safe = _UNSAFE.sub("_", behavior)[:100]
    fits = name_length(safe) <= _LONGEST
    if safe and safe == behavior and fits and not _RESERVED.fullmatch(safe):
        return safe
    digest = hashlib.sha256(behavior.encode("utf-8", "replace")).hexdigest()[:8]
    while name_length(f"{safe}-{digest}") > _LONGEST:
        safe = safe[:-1]
    return f"{safe.replace('.', '_')}-{digest}"


def namesakes(path: Path) -> Iterator[Path]:
    """`path`, and then `path-2`, `path-3` and so on."""
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name}-{number}")


def unused(path: Path) -> Path:
    return next(each for each in namesakes(path) if not each.exists())
