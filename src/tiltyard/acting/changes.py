"""How much an agent's actions change from one decision to the next."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.experience.columns import Index
from tiltyard.experience.messages import covering
from tiltyard.specs import ActionSpec


def action_changes(before: Any, after: Any, branches: int) -> tuple[Any, Any]:
    """For each row of an array or a tensor: whether any choice differs, and the mean jump.

    A row has the choice of each branch, and then the continuous values from -1 to 1.
    """
    moves = abs(after - before)
    choices, values = moves[:, :branches], moves[:, branches:]
    return choices.sum(1) > 0, values.sum(1) / max(values.shape[1], 1)


class ChangeMeter:
    """Follows episodes by their numbers."""

    def __init__(self, spec: ActionSpec) -> None:
        self._spec = spec
        self._last, self._totals = np.zeros((0, spec.count)), np.zeros((0, 2))
        self._repeats = np.zeros((0, 2))  # of the last action in a row, and the sum of those counts
        self._decisions = np.zeros(0, np.int64)

    def add(self, episodes: Index, continuous: NDArray[Any], discrete: NDArray[Any]) -> None:
        """One decision of each, as the game gets it."""
        if episodes.max(initial=0) >= len(self._decisions):
            self._decisions = covering(self._decisions, episodes)
            more = (0, len(self._decisions) - len(self._last)), (0, 0)
            self._last, self._totals = np.pad(self._last, more), np.pad(self._totals, more)
            self._repeats = np.pad(self._repeats, more)
        actions = np.hstack([discrete, self._spec.from_bounds(continuous)])
        changes = action_changes(self._last[episodes], actions, len(self._spec.branches))
        follows = self._decisions[episodes] > 0
        self._totals[episodes] += np.transpose(changes) * follows[:, None]
        repeats, total = self._repeats[episodes].T
        repeats = (repeats + 1) * (follows & ~np.any(changes, axis=0))
        self._repeats[episodes] = np.transpose([repeats, total + repeats])
        self._decisions[episodes] += 1
        self._last[episodes] = actions

    def totals(self, episodes: Iterable[int]) -> NDArray[np.float64]:
        """Their changes of choice, their jumps, and their pairs of consecutive decisions."""
        rows = [each for each in episodes if each < len(self._decisions)]
        pairs = np.maximum(self._decisions[rows] - 1, 0).sum()
        return np.append(self._totals[rows].sum(axis=0), pairs)

    def mean_repeats(self, episodes: Iterable[int]) -> float:
        """How many times in a row an action has been repeated exactly, at the average decision."""
        rows = [each for each in episodes if each < len(self._decisions)]
        return float(self._repeats[rows, 1].sum() / max(self._decisions[rows].sum(), 1))

    def means(self, episodes: Iterable[int]) -> tuple[float | None, float | None]:
        """The rate of changes and the mean jump. None without that kind of action."""
        changes, jumps, pairs = self.totals(episodes).tolist()
        rate = changes / pairs if pairs and self._spec.branches else None
        return rate, jumps / pairs if pairs and self._spec.continuous else None
