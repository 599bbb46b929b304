"""The range of each number, which is declared beside its type.

These are checked as a config is read, and not by the types, so that a stored checkpoint opens
whatever its settings were.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from tiltyard.config.files.source_lines import KeyPath


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf

    def __str__(self) -> str:
        low, high = (f"{end:,}" for end in (self.low, self.high))
        if self.high == math.inf:
            return f"at least {low}"
        return f"at most {high}" if self.low == -math.inf else f"from {low} to {high}"


class Usual(Range):
    """Outside it, a value runs but is probably a mistake, so it earns a warning."""


class Possible(Range):
    """Outside it, a value cannot work, so it is refused."""


ANY = Possible()
QUEUE = Possible(high=9e18)  # about the longest that Python makes


def declared(annotation: Any) -> list[Range]:
    """The ranges anywhere in a type."""
    if isinstance(annotation, Range):
        return [annotation]
    return [each for part in get_args(annotation) for each in declared(part)]


def outside(
    kind: type[Range], value: Any, at: KeyPath = (), ranges: tuple[Range, ...] = ()
) -> Iterator[tuple[KeyPath, str]]:
    """Each number in these settings that is outside its range of this kind, and what to say."""
    if isinstance(value, BaseModel):
        for key, item in value:
            yield from outside(kind, item, (*at, key), _ranges_of(type(value), key))
    elif isinstance(value, dict | tuple):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from outside(kind, item, (*at, place), ranges)
    elif isinstance(value, int | float):
        for each in ranges:
            if isinstance(each, kind) and not each.low <= value <= each.high:
                name = next(key for key in reversed(at) if isinstance(key, str))
                verb = "must" if kind is Possible else "should"
                yield at, f"{name} {verb} be {each}, not {value:,.15g}."


@cache
def _ranges_of(section: type[BaseModel], key: str) -> tuple[Range, ...]:
    return tuple(declared(section.model_fields[key].rebuild_annotation()))
