"""The states that have been seen, and the shortest known route to each (Go-Explore).

No one division into cells suits every game: a clock or noise makes each whole observation new, and
a position alone hides whether the key is held. So states are counted in several grids at once, each
over a few values, and each grid takes its turn at choosing where to return.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from tiltyard.playtesting.control import Control
from tiltyard.playtesting.episodes import Route, Target
from tiltyard.playtesting.observed import Array

_CELLS = 2**15  # of each grid. They are hashed, which bounds the memory.
_BINS = 64  # across a value's usual range, at the finest
_MOST_PAIRS = 96
_GRIDS = 8


class Archive:
    def __init__(
        self, low: Array, width: Array, place: Sequence[int], random: np.random.Generator
    ) -> None:
        """Columns are those of an episode's table. `place` names the two that are on the map."""
        self._low, self._width, self._place, self._random = low, width, list(place), random
        size = len(low) - 2
        self._factors = random.integers(1, 2**62, len(low)) | 1
        if size * (size - 1) // 2 <= _MOST_PAIRS:
            pairs = np.array(list(combinations(range(size), 2)) or [(0, 0)])
        else:  # neighbours are the likeliest to belong together
            first = random.integers(size - 1, size=_MOST_PAIRS)
            others = random.integers(size, size=_MOST_PAIRS)
            pairs = np.column_stack([first, np.where(first % 2, first + 1, others)])
        self._pairs = pairs.T
        self._visits = np.zeros((_GRIDS, _CELLS))  # by episodes
        self._steps = np.full((_GRIDS, _CELLS), np.iinfo(np.int64).max)
        self._routes = np.empty((_GRIDS, _CELLS), object)

    def add(self, route: Route, table: Array, control: Control, cost: float = 0) -> None:
        """`cost` counts as that many more visits to the last steps, so that they are avoided."""
        for grid, cells in enumerate(self._cells(table, control)):
            is_entered = np.ones(cells.shape, np.bool_)
            is_entered[1:] = cells[1:] != cells[:-1]
            seen, first = np.unique(cells[is_entered], return_index=True)
            steps = is_entered.nonzero()[0][first]
            self._visits[grid, seen] += 1 + cost * (steps >= len(table) - 10)
            is_shorter = steps < self._steps[grid, seen]
            self._steps[grid, seen[is_shorter]] = steps[is_shorter]
            self._routes[grid, seen[is_shorter]] = route

    def choose(self) -> Target | None:
        """A rarely visited cell, or a few steps before it, since it may be too late there."""
        grid = self._random.integers(_GRIDS)
        if not len(cells := np.flatnonzero(self._visits[grid])):
            return None
        weights = np.cumsum(self._visits[grid, cells] ** -2)
        cell = cells[weights.searchsorted(self._random.random() * weights[-1])]
        self._visits[grid, cell] += 1  # even if the return fails
        steps = self._steps[grid, cell] + 1 - self._random.geometric(0.5)
        return Target(self._routes[grid, cell], max(int(steps), 0))

    def _cells(self, table: Array, control: Control) -> list[NDArray[np.int64]]:
        """For each grid, [steps, cells that a step is in]."""
        scaled = (table - self._low) / self._width
        # Far out, bins grow wider, or a value that runs away would stay new for ever.
        beyond = scaled - (within := scaled.clip(-1, 2))
        scaled = within + np.sign(beyond) * np.log1p(abs(beyond)) / 2
        bins = np.rint(_BINS * scaled).astype(np.int64)
        bins[:, :-2][:, control.is_clock] = 0  # or merely waiting would be new
        payments = np.frexp(np.diff(table[:, -2:-1], axis=0, prepend=0).clip(1e-6))[1]
        is_state = control.is_state
        # An offset keeps 0 in one column apart from 0 in another.
        fine, medium, coarse = (((bins >> x) + 2**20) * self._factors for x in (0, 2, 4))
        place = medium[:, self._place].sum(axis=1, keepdims=True)
        hashes = (
            fine[:, :-2],
            medium[:, self._pairs[0]] + medium[:, self._pairs[1]],
            fine[:, self._place].sum(axis=1, keepdims=True),
            3 * place + coarse[:, :-2][:, is_state][:, :_MOST_PAIRS],
            fine[:, :-2][:, is_state].sum(axis=1, keepdims=True),
            coarse[:, :-2][:, is_state].sum(axis=1, keepdims=True),
            (bins[:, -2:-1].clip(0) >> 2) * self._factors[-2],  # the reward so far
            payments.astype(np.int64) * self._factors[-1],  # the size of the last one
        )
        return [(each >> 40) % _CELLS for each in hashes]
