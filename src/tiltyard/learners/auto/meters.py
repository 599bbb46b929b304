"""What `auto` measures of a game as it plays: how long episodes last, and how much they pay."""

import math

import numpy as np

from tiltyard.experience.messages import PlayedSteps, covering
from tiltyard.learners.auto.state import PlainState

_RECENT_EPISODES = 32
_LONG_EPISODE = 1_000  # steps. It is what they are taken to last until one has ended
_MOST_PEAKS, _EPISODES_PER_OUTLIER = 64, 200


class EpisodeLength(PlainState):
    saved = ("recent", "can_end")

    def __init__(self) -> None:
        self.recent: tuple[int, ...] = ()
        self.can_end = False  # other than by the time limit
        self._by_slot = self._ages = np.zeros(0, np.int64)

    @property
    def typical(self) -> float:
        """Of recent episodes, unless those under way are already older: short ones end first."""
        ended = sum(self.recent) / len(self.recent) if self.recent else _LONG_EPISODE
        return max(ended, int(self._ages.sum()) / max(len(self._ages), 1))

    def on_steps(self, played: PlayedSteps) -> None:
        steps, slots = played.steps, played.slots
        self._by_slot = covering(self._by_slot, slots)
        self._by_slot[slots] = ages = (self._by_slot[slots] + 1) * played.acted
        ended, self._ages = ages[: steps.ended], ages[steps.ended :]
        if steps.ended:
            self.can_end |= bool(steps.terminated.any())
            self.recent = (*self.recent, *ended[ended > 0].tolist())[-_RECENT_EPISODES:]


class ReturnSize(PlainState):
    """The spread and the size of each agent's running discounted sum of rewards."""

    saved = ("count", "total", "squares", "largest")

    def __init__(self) -> None:
        self.count, self.total, self.squares = 0, 0.0, 0.0
        self._by_slot = np.zeros((3, 0))  # the sum, its greatest size, and the steps in it
        self._peaks: list[float] = []  # the greatest sizes in episodes that have ended
        self._episodes = 0  # that paid anything

    @property
    def largest(self) -> float:
        """A high quantile of the episodes' peaks. It is never the highest of several."""
        peaks = sorted(filter(None, self._peaks + self._by_slot[1].tolist()), reverse=True)
        outliers = 1 + self._episodes // _EPISODES_PER_OUTLIER
        return peaks[min(outliers, len(peaks) - 1)] if peaks else 0.0

    @largest.setter
    def largest(self, size: float) -> None:
        self._peaks = [size, size]

    def scale(self, limit: float) -> float:
        """What to divide rewards by, for returns that vary by about 1 and stay within `limit`."""
        count, largest = max(self.count, 1), self.largest
        spread = math.sqrt(max(self.squares / count - (self.total / count) ** 2, 0.0))
        return max(min(spread, largest / 2), largest / limit)  # an outlier is in the spread too

    def on_steps(self, played: PlayedSteps, gamma: float) -> None:
        steps, slots = played.steps, played.slots
        if (size := int(slots.max(initial=0)) + 1) > self._by_slot.shape[1]:
            self._by_slot = np.pad(self._by_slot, [(0, 0), (0, size)])
        returns, peaks, ages = state = self._by_slot[:, slots]
        returns[:] = (gamma * returns + steps.total_reward) * played.acted
        np.maximum(peaks, np.abs(returns), out=peaks)
        ages += 1
        ages[: steps.ended] = _LONG_EPISODE
        self.count += played.taken
        self.total += float(returns.sum())
        self.squares += float(returns @ returns)
        if (is_over := ages >= _LONG_EPISODE).any():  # an endless episode counts as several
            paid = peaks[is_over & (peaks > 0)].tolist()
            self._peaks = sorted(self._peaks + paid, reverse=True)[:_MOST_PEAKS]
            self._episodes += len(paid)
            state[:, is_over] = 0
        self._by_slot[:, slots] = state
