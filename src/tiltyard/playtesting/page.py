"""The page of a play-test, which needs no other file and no network."""

import base64
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tiltyard.playtesting.observed import Array
from tiltyard.playtesting.places import Places
from tiltyard.playtesting.results import Playtest, PlaytestFinding
from tiltyard.reports.templating import render
from tiltyard.runs import files
from tiltyard.version import __version__

_MOST_SQUARES = 48  # along each side


class _Square(NamedTuple):
    """Its corner and its size are shares of the map's."""

    x: float
    y: float
    by_trained_agent: bool
    strength: float  # from 0 to 1, by the logarithm of its visits


class _Map:
    def __init__(self, behavior: str, places: Places, findings: Sequence[PlaytestFinding]) -> None:
        self.behavior, self.names = behavior, places.names
        visited = list(places.visited.values())
        points = np.array([each.point for each in visited])
        self.low, self.high = points.min(axis=0), points.max(axis=0)
        # On a grid of tiles, each tile gets one square.
        gaps = [np.diff(np.unique(each)).min(initial=np.inf) for each in points.T]
        self._last = np.minimum(np.rint((self.high - self.low) / gaps), _MOST_SQUARES - 1)
        self.size = 1 / (self._last + 1)

        visits: dict[tuple[float, ...], int] = {}
        trained = set()
        for place, corner in zip(visited, map(tuple, self._corners(points)), strict=True):
            visits[corner] = visits.get(corner, 0) + place.visits
            trained |= {corner} if place.by_trained_agent else set()
        most = math.log1p(max(visits.values()))
        self.squares = [
            _Square(x, y, (x, y) in trained, math.log1p(count) / most)
            for (x, y), count in visits.items()
        ]
        self.trained_share = len(trained) / len(visits)
        self.marks = [
            (number, *(self._corners([[each.place[x] for x in self.names]])[0] + self.size / 2))
            for number, each in enumerate(findings, 1)
            if each.behavior == behavior and each.place
        ]

    def _corners(self, points: ArrayLike) -> Array:
        shares = (points - self.low) / np.where(self.high > self.low, self.high - self.low, 1)
        return np.asarray(np.rint(shares.clip(0, 1) * self._last) * self.size)


def write_page(
    path: Path, title: str, result: Playtest, places: Mapping[str, Places], commands: Sequence[str]
) -> None:
    """`commands` are the findings' own, with any secrets left out."""
    page = render(
        "playtest.html",
        title=title,
        result=result,
        findings=list(zip(result.findings, commands, _clips(result), strict=True)),
        maps=[_Map(name, each, result.findings) for name, each in places.items() if each.visited],
        version=__version__,
        now=datetime.now(),
    )
    files.write(path, page)


def _clips(result: Playtest) -> Iterator[str | None]:
    for each in result.findings:
        yield base64.b64encode(each.clip.read_bytes()).decode() if each.clip else None
