"""The weight of the bonus for novelty, which lasts only while the game has said too little."""

import math

import numpy as np
from numpy.typing import NDArray

from tiltyard.experience.messages import PlayedSteps
from tiltyard.learners.auto.state import PlainState

_HALF_LIFE, _ENOUGH_EVENTS = 6, 40  # events
_LONGEST_WAIT = 4_000  # mean steps between events, up to which they are enough to learn from
_FIRST_WAITS = 5  # after which that wait shortens, since the bonus itself brings events about
_FIRST_STEPS = 256  # whose rewards say what is usual


def usual_rewards(
    slots: NDArray[np.float64], rewards: NDArray[np.float64], noise_kept: float
) -> tuple[float, float]:
    """The range of rewards that say nothing of a goal: the median alone, or any cost of a step.

    A cost follows the latest random action. A reward that shows the way follows the state, and so
    is much like the same agent's reward before it. A cost changes only when the noise does.
    """
    low, median, high = np.quantile(rewards, [0.05, 0.5, 0.95], method="nearest").tolist()
    order = np.argsort(slots, kind="stable")
    changes = np.diff(rewards[order])[np.diff(slots[order]) == 0]
    is_random = len(changes) and np.mean(changes**2) > (1 - noise_kept) * rewards.var()
    is_cost = low < high <= 0 and is_random
    return (3 * low, 0.0) if is_cost else (median, median)


class Novelty(PlainState):
    """An event is what a policy could learn from: a reward other than the usual ones, or the end
    of an episode whose steps are not free. The bonus fades as they come in.

    There is none while they are frequent, since it would lead the agent away from them for good.
    """

    saved = ("steps", "events", "usual")

    def __init__(self, strength: float, noise_kept: float = 0.0) -> None:
        self._strength, self._noise_kept = strength, noise_kept
        self.steps = self.events = 0
        self.usual: tuple[float, ...] = ()  # the least and the greatest usual reward
        self._first: list[NDArray[np.float64]] = []  # [3, rows]: slots, rewards and terminations

    @property
    def weight(self) -> float:
        waits = self.steps / _LONGEST_WAIT
        are_rare = self.events <= min(waits * max(waits / _FIRST_WAITS, 1), _ENOUGH_EVENTS - 1)
        return self._strength * math.pow(0.5, self.events / _HALF_LIFE) if are_rare else 0.0

    @property
    def has_seen_variety(self) -> bool:
        return bool(self.events) or len(set(self.usual)) > 1

    @property
    def has_seen_little(self) -> bool:
        return self.events < _ENOUGH_EVENTS and len(set(self.usual)) == 1

    def end(self) -> None:
        self.steps, self.events = max(self.steps, _FIRST_STEPS), _ENOUGH_EVENTS

    def on_steps(self, played: PlayedSteps) -> None:
        is_first = self.steps < _FIRST_STEPS and bool(self._first or not self.usual)
        if not played.taken or (self.events >= _ENOUGH_EVENTS and not is_first):
            return
        steps = played.steps
        rows = np.stack([played.slots, steps.total_reward, steps.terminated])[:, played.acted]
        self.steps += played.taken
        if is_first:
            self._first.append(rows)
            rows = np.concatenate(self._first, axis=1)
            self.usual, self.events = usual_rewards(rows[0], rows[1], self._noise_kept), 0
        _, rewards, terminated = rows
        is_unusual = (rewards < min(self.usual)) | (rewards > max(self.usual))
        self.events += int(np.count_nonzero(is_unusual | ((terminated > 0) & any(self.usual))))
