"""How a changed game's sensors and actions relate to those that its first weights knew."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from tiltyard.config.files.values import PositiveCount, Switch, Text
from tiltyard.config.ranges import Possible
from tiltyard.config.sections.section import Section

NEW = "new"
_ENTRY = re.compile(r"([0-9]{1,6})(?:-([0-9]{1,6}))?")


def _read_indices(value: Any) -> tuple[int | str, ...]:
    entries: list[int | str] = []
    for entry in value if isinstance(value, list | tuple) else str(value).split(","):
        text = str(entry).replace(" ", "").lower()
        if text != NEW and not _ENTRY.fullmatch(text):
            raise ValueError(
                f"has the entry {entry!r}. Give an old index, a range or the word {NEW} for each "
                f"place, as in [0-2, {NEW}, 3]."
            )
        entries.append(int(text) if text.isdecimal() else text)
    return tuple(entries)


Indices = Annotated[tuple[int | str, ...], BeforeValidator(_read_indices), Possible(0)]


def expanded(entries: Sequence[int | str]) -> list[int | None]:
    """One old index for each new place, or None where that place is new."""
    indices: list[int | None] = []
    for entry in entries:
        if match := _ENTRY.fullmatch(str(entry)):
            first, last = int(match[1]), int(match[2] or match[1])
            indices += range(first, last + 1) if first <= last else range(first, last - 1, -1)
        else:
            indices.append(None)
    return indices


class SensorMapping(Section):
    """Where one of the game's sensors, and its values, used to be."""

    was: Text | None = None
    """The sensor's former name, or new if it had none."""
    values: Indices | None = None
    """For each value of one frame or entity, its former index, or new. 0-2 stands for three."""
    former_rays: PositiveCount | None = None
    """For a ray sensor, how many rays it had in all."""
    alternating_rays: Switch = True
    """For a ray sensor, whether Alternating Ray Order may be on. Both orders are then tried."""


class InitMapping(Section):
    """What has moved since the first weights were trained. All that is left out is worked out."""

    sensors: dict[Text, SensorMapping] = {}  # noqa: RUF012 (pydantic copies it)
    """By the sensor's present name."""
    continuous: Indices | None = None
    """For each continuous action, its former index, or new."""
    branches: Indices | None = None
    """For each discrete branch, its former index, or new."""
    choices: tuple[Indices | None, ...] = ()
    """For each branch in turn, a list of its choices' former indices."""
