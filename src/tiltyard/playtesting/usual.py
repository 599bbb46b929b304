"""What is usual in a game: the sizes of its observed values, and what the trained agent earns."""

from collections import deque
from typing import NamedTuple

import numpy as np

from tiltyard.playtesting.episodes import Episode
from tiltyard.playtesting.observed import Array, Observed
from tiltyard.playtesting.precedent import Precedent

_FEWEST_EPISODES = 10
_KEPT, _SAMPLED_REWARDS = 400, 16
_FAR, _FAR_FOR_AN_AMOUNT = 10, 1000  # times a value's usual size
_FAST = 3  # times the trained agent's speed


class _Score(NamedTuple):
    """Of one whole episode of the trained agent."""

    total: float
    steps: int
    top: float  # its highest reward for one step


class _Sizes(NamedTuple):
    """Of each observed value, in one episode of the trained agent."""

    peak: Array
    median: Array
    speed: Array  # its largest change in one step


class Usual:
    def __init__(self, observed: Observed, precedent: Precedent) -> None:
        self._observed, self._precedent = observed, precedent
        size = len(observed.names)
        self._trained: deque[_Sizes] = deque(maxlen=_KEPT)
        self._travels: deque[Array] = deque(maxlen=_KEPT)
        self._step_rewards: deque[float] = deque(maxlen=_KEPT * _SAMPLED_REWARDS)
        self._scores: deque[_Score] = deque(maxlen=_KEPT)
        self.has_fallen, self._has_been_negative = np.zeros((2, size), np.bool_)
        self._count = self._next_fit = 0
        self._speed: Array | None = None
        self._is_idle = np.zeros(size, np.bool_)
        self.size = np.full(size, np.inf)  # how far from 0 each value usually gets
        self.longest = 0  # of the trained agent's episodes
        self.median = _Score(0.0, 0, 0.0)
        self._best = -np.inf  # its highest reward in an episode
        self._best_ending = 0.0  # and for ending one
        self.living_reward = 0.0  # what a step pays however the agent plays
        self.large_reward = 0.0  # the size that three in four steps' rewards stay within

    @property
    def best(self) -> float:
        """The most that the trained agent earns in an episode, bugs aside."""
        longer = max(self.median.steps / self._precedent.length, 1)
        return min(self._best, self._precedent.reward * longer)

    @property
    def wants_trained_play(self) -> bool:
        """A bug may keep its episodes from ever ending."""
        return not self.knows_rewards and len(self._trained) < 3 * _FEWEST_EPISODES

    @property
    def knows_rewards(self) -> bool:
        return len(self._scores) >= _FEWEST_EPISODES

    @property
    def knows_sizes(self) -> bool:
        return len(self._travels) >= _FEWEST_EPISODES

    @property
    def has_won(self) -> bool:
        return self._best_ending > 3 * self.large_reward

    def add(self, episode: Episode, values: Array) -> None:
        changes, rewards = np.diff(values, axis=0), episode.rewards[1 : len(values)]
        self.has_fallen |= (changes < 0).any(axis=0)
        self._has_been_negative |= (values < 0).any(axis=0)
        if episode.role == "returned" or not rewards:  # a return seeks out the unusual
            return
        self._step_rewards.extend(rewards[:: len(rewards) // _SAMPLED_REWARDS + 1])
        if episode.role == "trained":
            self.longest, sizes = max(self.longest, len(rewards)), abs(values)
            self._trained.append(_Sizes(sizes.max(0), np.median(sizes, 0), abs(changes).max(0)))
            if episode.ending == "terminated":
                self._best_ending = max(self._best_ending, rewards[-1])
            if episode.ending or episode.is_spent:
                self._scores.append(score := _Score(sum(rewards), len(rewards), max(rewards)))
                self._best = max(self._best, score.total)
        elif self._speed is not None:
            # In an open world an agent can walk far. Only a fall or a jump gets there faster.
            walk = values[0] + changes.clip(-self._speed, self._speed).cumsum(axis=0)
            self._travels.append(np.minimum(abs(walk).max(axis=0), abs(values).max(axis=0)))
        self._count += 1
        if self._count >= self._next_fit:
            self._next_fit = self._count * 6 // 5
            self._fit()

    def limits(self) -> Array:
        """[2, values]: below and above these, a value is far outside its range."""
        # Scores, timers and the like may be 0 for long, and then leap.
        is_amount = ~self._has_been_negative & (self._is_idle | ~self.has_fallen)
        far = self.size * np.where(is_amount, _FAR_FOR_AN_AMOUNT, _FAR)
        declared = low, high = self._observed.declared
        margin = np.where(np.isfinite(high - low) & (high > low), high - low, self.size) / 2
        usual = np.array([-far, far])
        return np.where(np.isfinite(declared), [low - margin, high + margin], usual)

    def most_reward(self, steps: int, margin: float) -> float:
        """Above this, an episode of that length has earned far more than the trained agent."""
        if not self.knows_rewards:
            return np.inf
        median = min(self.median.total, best := self.best)
        scale = max(abs(best), abs(median), best - median)
        return best + margin * scale + self.living_reward * max(steps - self.longest, 0)

    def _fit(self) -> None:
        rewards = np.array(self._step_rewards)
        self.living_reward = max(float(np.quantile(rewards, 0.1)), 0.0)
        self.large_reward = float(np.quantile(abs(rewards), 0.75))
        if self._scores:
            self.median = _Score(*np.median(self._scores, axis=0).tolist())
        if not self._trained:
            return
        peak, median, speed = np.stack(self._trained, axis=1)
        fast = _FAST * np.quantile(speed, 0.75, axis=0, method="lower")
        self._speed = np.minimum(fast, self._precedent.width)
        self._is_idle = np.median(speed, axis=0) == 0
        if not self.knows_sizes:
            return
        # The later bounds are for a bug that the trained agent itself often meets.
        absurd = _FAR_FOR_AN_AMOUNT * np.quantile(median, 0.25, axis=0).clip(1)
        own = np.min([np.quantile(peak, 0.9, axis=0), self._precedent.peak, absurd], axis=0)
        # A value that the agent leaves alone shows no size of its own, so its sensor's stands in.
        sensor, is_moving = self._observed.sensor, self.has_fallen & ~self._is_idle
        largest = np.ones(sensor[-1] + 1)
        np.maximum.at(largest, sensor[is_moving], own[is_moving])
        floor = np.where(self._is_idle, largest[sensor], 1)
        size = np.max([own, np.quantile(self._travels, 0.95, axis=0), floor], axis=0)
        self.size = np.where(self._observed.is_pixel, np.inf, size)
