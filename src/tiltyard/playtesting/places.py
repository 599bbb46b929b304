"""The places that were visited, over two observed values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiltyard.playtesting.observed import Array, Observed

Point = tuple[float, float]

_BINS, _FARTHEST = 96, 8  # across a value's usual range; in such ranges


@dataclass(slots=True)
class Place:
    point: Point
    visits: int = 0  # steps
    by_trained_agent: bool = False


class Places:
    def __init__(self, names: Sequence[str], axes: Sequence[int], low: Array, width: Array) -> None:
        """`axes` are two columns of an episode's table."""
        self.axes, self.names = list(axes), [names[each] for each in axes]
        self._low, self.width = low[self.axes], width[self.axes]
        self.visited: dict[tuple[int, ...], Place] = {}

    def add(self, table: Array, *, by_trained_agent: bool) -> None:
        points = table[:, self.axes]
        scaled = (points - self._low) / self.width
        is_near = (abs(scaled) < _FARTHEST).all(axis=1)
        bins = np.rint(_BINS * scaled[is_near]).astype(np.int64).tolist()
        for key, point in zip(map(tuple, bins), points[is_near].tolist(), strict=True):
            place = self.visited.get(key) or self.visited.setdefault(key, Place(tuple(point)))
            place.visits += 1
            place.by_trained_agent |= by_trained_agent


def column_names(observed: Observed) -> list[str]:
    """Those of an episode's table."""
    return [*observed.names, "reward", "step"]


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Each is wanted by its name or its number."""
    numbers = {str(index): index for index in range(len(names) - 2)}
    known = numbers | {name: index for index, name in enumerate(names)}
    return [known[each] for each in wanted] if known.keys() >= set(wanted) else None


def likely_position(tables: Sequence[Array], is_state: NDArray[np.bool_]) -> list[int]:
    """The first two values that go up and down in small steps. Failing that, any that change."""
    rows = np.concatenate(tables)
    changes = np.concatenate([np.diff(each, axis=0) for each in tables])
    moves = np.count_nonzero(changes, axis=0)
    is_smooth = abs(changes).sum(axis=0) < 0.6 * moves * np.ptp(rows, axis=0)
    goes_back = (changes < 0).any(axis=0) & (changes > 0).any(axis=0)
    merit = (moves > 0) * (1 + is_smooth + 2 * (goes_back & np.append(is_state, [False] * 2)))
    if (neighbour := merit.argmax() + 1) < len(merit) and not moves[neighbour]:
        merit[neighbour] = 3  # such as a height, which may change later
    merit[-2:] = 0, 1  # the step stands in where only one value changes
    return sorted(np.argsort(-merit, kind="stable")[:2].tolist())
