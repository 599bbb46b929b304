"""Running summaries of observations, actions, rewards and episodes. Each updates its evidence."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.diagnosis.evidence import Action, Rewards, Sensor, Window
from tiltyard.specs import SensorSpec

Floats = NDArray[np.float32]

_SAMPLED_ROWS = 256  # of a batch, for all but ranges, which must not miss a rare flag
_LEAST_EPISODES, _LEAST_STEPS = 20, 500  # in a window, which also spans 5% of the steps so far
_OPENING_EPISODES = 64


class SensorMeter:
    def __init__(self, spec: SensorSpec) -> None:
        self.sensor = Sensor(name=spec.name, kind=spec.kind, is_normalized=spec.normalize)
        self._low = self._high = self._sums = np.zeros(0)
        self._count, self._first = 0, np.zeros(0)

    def add(self, rows: NDArray[Any]) -> None:
        if self.sensor.kind == "entities":
            rows = rows[rows.any(axis=2)]  # without the padding
        if not rows.size:
            return
        low, high = rows.min(axis=0), rows.max(axis=0)
        sample = rows[:: math.ceil(len(rows) / _SAMPLED_ROWS)].astype(np.float64)
        sums = np.array([np.square(sample).sum(axis=0), (sample != sample.round()).sum(axis=0)])
        if self._count:
            low, high, sums = (
                np.minimum(low, self._low),
                np.maximum(high, self._high),
                sums + self._sums,
            )
        self._low, self._high, self._sums, self._count = low, high, sums, self._count + len(sample)
        sensor, (squares, fractional) = self.sensor, sums / self._count
        sensor.low, sensor.high, sensor.changes = (
            low.tolist(),
            high.tolist(),
            bool((low < high).any()),
        )
        sensor.size, sensor.fractional = np.sqrt(squares).tolist(), fractional.tolist()

    def add_images(self, images: NDArray[Any]) -> None:
        """Images are too large to hold back, so they are looked at only until one differs."""
        if not self._first.size:
            self._first = images[0].copy()
        self.sensor.changes = bool((images != self._first).any())
        if self.sensor.changes or not self.sensor.high:
            self.sensor.low, self.sensor.high = [float(images.min())], [float(images.max())]


def measure_continuous(action: Action, values: Floats, std: Floats) -> None:
    """Both are on a scale where the action's limits are -1 and 1."""
    tenths = np.clip((values + 1) * 5, 0, 9).astype(np.int64)
    action.shares = (np.bincount(tenths, minlength=10) / len(values)).tolist()
    action.at_limits = float(np.mean(values < -0.99)), float(np.mean(values > 0.99))
    action.randomness = float(std.mean())


def measure_branch(
    action: Action, choices: NDArray[np.int64], probabilities: Floats, free: Any
) -> None:
    """`free` marks the rows in which more than one choice was allowed."""
    size = probabilities.shape[1]
    action.shares = (np.bincount(choices, minlength=size) / len(choices)).tolist()
    if free.any():
        action.randomness = float(1 - probabilities[free].max(axis=1).mean()) / (1 - 1 / size)


def count_rewards(
    counts: Rewards, rewards: Floats, is_last: NDArray[np.bool_], first: bool
) -> None:
    low, high = float(rewards.min()), float(rewards.max())
    counts.low, counts.high = (
        (low, high) if first else (min(low, counts.low), max(high, counts.high))
    )
    for by_power, own in ((counts.during, rewards[~is_last]), (counts.at_end, rewards[is_last])):
        sizes = np.abs(own[own != 0], dtype=np.float64)
        powers = np.floor(np.log10(sizes) + 1e-6).astype(np.int64)
        for power in np.unique(powers).tolist():
            (count, squares), found = by_power.get(power, (0, 0.0)), sizes[powers == power]
            by_power[power] = count + len(found), squares + float(found @ found)


class OpeningMeter:
    """Scores the first episodes to begin. The first to end may be just the wins, or the losses."""

    def __init__(self, opening: list[float]) -> None:
        self._opening = opening
        self._scores: list[float | None] = []
        self._playing: dict[int, int] = {}  # their places in that list, by slot
        self._slots = np.zeros(0, np.int64)  # of the latest steps

    def add_steps(
        self, ended: int, slots: NDArray[np.int64], has_previous: NDArray[np.bool_]
    ) -> None:
        if self._opening:
            return
        self._slots = slots
        for slot in slots[ended:][~has_previous[ended:]].tolist():
            self._playing.pop(slot, None)  # a reset has cut its last episode
            if len(self._scores) < _OPENING_EPISODES:
                self._playing[slot] = len(self._scores)
                self._scores.append(None)

    def add_episodes(self, rows: Any, scores: Any) -> None:
        if self._opening:
            return
        for slot, score in zip(self._slots[rows].tolist(), scores.tolist(), strict=True):
            if slot in self._playing:
                self._scores[self._playing.pop(slot)] = score
        if len(self._scores) == _OPENING_EPISODES and not self._playing:
            self._opening += [score for score in self._scores if score is not None]


class WindowMeter:
    def __init__(self, step: int = 0) -> None:
        self._start = self._opened_at = step
        self._episodes: list[NDArray[np.float64]] = []
        self._count = 0

    def add(self, score: Any, length: Any, terminated: Any, last_reward: Any) -> None:
        self._episodes.append(np.array([score, length, terminated, last_reward], np.float64))
        self._count += len(score)

    def close(self, step: int, agents: int) -> Window | None:
        """If it has enough. Short episodes end first, so it needs as many as there are agents."""
        least_steps = max(_LEAST_STEPS, (step - self._start) // 20)
        if self._count < max(_LEAST_EPISODES, agents) or step - self._opened_at < least_steps:
            return None
        score, length, terminated, last_reward = np.hstack(self._episodes)
        self._episodes, self._count, self._opened_at = [], 0, step
        return Window(
            step=step,
            score=score.mean(),
            error=score.std(ddof=1) / math.sqrt(len(score)),
            episodes=len(score),
            length=length.mean(),
            terminated=terminated.mean(),
            last_reward=last_reward.mean(),
            step_reward=(score - last_reward).sum() / max((length - 1).sum(), 1),
        )
