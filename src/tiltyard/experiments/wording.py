"""Scores, settings and tables, as text for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tiltyard.console import printable
from tiltyard.wording import ending, setting


def as_score(score: float | None) -> str:
    return "-" if score is None else f"{score:.3f}"


def listed(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{ending(path, point)} {setting(x, figures=4)}" for path, x in point.items())


def span(interval: Sequence[float] | None) -> str:
    return " to ".join(map(as_score, interval)) if interval else "-"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
