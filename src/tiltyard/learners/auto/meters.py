"""What `auto` measures of a game as it plays: how long episodes last, and how much they pay."""

import math

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Steps
from tiltyard.experience.columns import Index
from tiltyard.experience.messages import covering
from tiltyard.learners.auto.state import PlainState

_RECENT_EPISODES = 32
_UNKNOWN_LENGTH = 1_000.0


class EpisodeLength(PlainState):
    saved = ("recent", "can_end")

    def __init__(self) -> None:
        self.recent: tuple[int, ...] = ()
        self.can_end = False  # other than by the time limit
        self._by_slot = self._ages = np.zeros(0, np.int64)

    @property
    def typical(self) -> float:
        """Of recent episodes, unless those under way are already older: short ones end first."""
        ended = sum(self.recent) / len(self.recent) if self.recent else _UNKNOWN_LENGTH
        return max(ended, int(self._ages.sum()) / max(len(self._ages), 1))

    def follow(self, steps: Steps, slots: Index, acted: NDArray[np.bool_]) -> None:
        self._by_slot = covering(self._by_slot, slots)
        self._by_slot[slots] = ages = (self._by_slot[slots] + 1) * acted
        ended, self._ages = ages[: steps.ended], ages[steps.ended :]
        if steps.ended:
            self.can_end |= bool(steps.terminated.any())
            self.recent = (*self.recent, *ended[ended > 0].tolist())[-_RECENT_EPISODES:]


class ReturnSize(PlainState):
    """The spread and the greatest size of each agent's running discounted sum of rewards."""

    saved = ("count", "total", "squares", "largest")

    def __init__(self) -> None:
        self.count, self.total, self.squares, self.largest = 0, 0.0, 0.0, 0.0
        self._by_slot = np.zeros(0)

    def scale(self, limit: float) -> float:
        """What to divide rewards by, for returns that vary by about 1 and stay within `limit`."""
        count = max(self.count, 1)
        variance = max(self.squares / count - (self.total / count) ** 2, 0.0)
        return max(math.sqrt(variance), self.largest / limit)

    def follow(self, steps: Steps, slots: Index, acted: NDArray[np.bool_], gamma: float) -> None:
        self._by_slot = covering(self._by_slot, slots)
        self._by_slot[slots] = returns = (gamma * self._by_slot[slots] + steps.total_reward) * acted
        self.count += int(np.count_nonzero(acted))
        self.total += float(returns.sum())
        self.squares += float(returns @ returns)
        self.largest = float(np.abs(returns).max(initial=self.largest))


def discount(length: float, longest: float, *, is_noisy: bool = False) -> float:
    """The discount whose horizon is an episode, within limits.

    It looks less far where far-off returns are mostly noise: because an episode can be won or lost,
    or because the agent takes many random actions at each step.
    """
    horizon = max(min(length, 100), length / 5) if is_noisy else length
    return 1 - 1 / min(max(horizon, 20), longest)
