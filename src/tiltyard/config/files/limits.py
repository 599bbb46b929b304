"""How large a config may be. Each limit is far beyond real files, and bounds time and memory."""

import sys
from collections.abc import Mapping
from typing import Any

from tiltyard.errors import ConfigError

MAX_BYTES = 500_000
MAX_DEPTH = 32
MAX_VALUES = 30_000  # keys included, once aliases and defaults are expanded
MAX_TEXT = 5_000  # characters in one value
MAX_BEHAVIORS = 250
MAX_COPIES = 1_000_000  # of the game's training area
MAX_WEIGHTS = 500_000_000  # an .onnx file holds 2 GiB
MAX_NAME = 255  # of a file or folder, by `name_length`

TOO_DEEP = f"nesting goes beyond {MAX_DEPTH} levels, or an alias refers to itself."
TOO_MANY = f"the config expands to over {MAX_VALUES:,} keys and values, which is the limit."


def too_many_weights(count: int) -> str:
    return f"would have {count:,} weights, and the limit is {MAX_WEIGHTS:,}."


def name_length(name: str) -> int:
    """Windows and macOS count a file name's characters, and other systems its bytes."""
    return len(name if sys.platform in ("win32", "darwin") else name.encode("utf-8", "replace"))


def weight(value: object) -> int:
    """How much `value` counts towards `MAX_VALUES`. Long text counts more: aliases multiply it."""
    return 1 + len(value) // 50 if isinstance(value, str) else 1


def admit(data: Any, where: str, copies: int = 1) -> None:
    """Raise if `copies` copies of `data` exceed `MAX_VALUES`. Stops counting once they do."""
    total, waiting = 0, [data]
    while waiting:
        value = waiting.pop()
        total += weight(value)
        if isinstance(value, Mapping):
            waiting += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            waiting += value
        if (total + len(waiting)) * copies > MAX_VALUES:
            raise ConfigError(f"{where}: {TOO_MANY}")


def admit_behaviors(count: int, defaults: Any, where: str) -> None:
    if count > MAX_BEHAVIORS:
        raise ConfigError(f"{where}: there are {count:,} behaviors. The limit is {MAX_BEHAVIORS}.")
    admit(defaults, where, copies=count)
