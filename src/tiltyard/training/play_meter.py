"""How much a behavior's actions change while it trains, and what its episodes score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.experience.messages import PlayedSteps, covering
from tiltyard.specs import ActionSpec

_LONGEST = 2_000  # steps, which count as an episode in a game that has none
_EARLY = 100  # steps, within which the first episodes begin


class PlayMeter:
    """`limit` is the stored value of a continuous action that is at the end of its range."""

    def __init__(self, actions: ActionSpec, limit: float) -> None:
        self._actions, self._limit = actions, limit
        self._last = np.zeros((0, actions.count))  # by slot, as are the next three
        self._earned, self._ages = np.zeros(0), np.zeros(0, np.int64)
        self._is_early, self._total = np.zeros(0, np.bool_), 0
        self._changes, self.steps = np.zeros(2), 0
        self.scores: list[float] = []

    @property
    def is_fair(self) -> bool:
        """Whether `scores` has its share of long episodes. Agents may vanish without ending."""
        return not self._is_early.any() or self._total > _LONGEST * len(self._ages)

    def take_changes(self) -> NDArray[np.float64]:
        """The rate of changes and the mean jump, as in `evaluate`, over the last `steps`."""
        changes = self._changes / max(self.steps, 1)
        self._changes, self.steps = np.zeros(2), 0
        return changes

    def add(self, played: PlayedSteps) -> None:
        self._add_rewards(played)
        if played.actions:
            ended = played.steps.ended
            continuous = (played.actions.continuous / self._limit).clip(-1, 1)
            actions = np.hstack([played.actions.discrete, continuous])
            self._add_actions(played.slots[ended:], played.acted[ended:], actions)

    def _add_rewards(self, played: PlayedSteps) -> None:
        """Short episodes end first, so no others count until those that began first have ended."""
        slots, acted = played.slots, played.acted
        self._earned, self._ages, self._is_early = (
            covering(each, slots) for each in (self._earned, self._ages, self._is_early)
        )
        self._is_early[slots[~acted]] = self._total < _EARLY
        self._total += played.taken
        self._earned[slots] = (self._earned[slots] + played.steps.total_reward) * acted
        self._ages[slots] = ages = (self._ages[slots] + 1) * acted
        over = slots[(ages >= _LONGEST) | (acted & (np.arange(len(slots)) < played.steps.ended))]
        self.scores += self._earned[over if self.is_fair else over[self._is_early[over]]].tolist()
        self._earned[over] = self._ages[over] = self._is_early[over] = 0

    def _add_actions(self, slots: NDArray[Any], acted: NDArray[Any], actions: NDArray[Any]) -> None:
        if missing := len(self._ages) - len(self._last):
            self._last = np.pad(self._last, [(0, missing), (0, 0)])
        moves = np.abs(actions - self._last[slots])[acted]
        choices, values = np.hsplit(moves, [len(self._actions.branches)])
        self._changes += choices.any(axis=1).sum(), values.sum() / max(self._actions.continuous, 1)
        self.steps += len(moves)
        self._last[slots] = actions
