"""Per-episode values of environment parameters, for games that cannot draw their own."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.parameters import (
    Constant,
    Gaussian,
    MultiRangeUniform,
    Sampler,
    Uniform,
)

# For some of a game's copies: the number of the first, and how many there are in all.
Among = tuple[int, int] | None


def first_seed(seed: int, copies: int, among: Among) -> int:
    """Each copy is seeded once, with this plus its index, so that no two runs share a seed.

    All of them fit in an int32, which ALE needs.
    """
    first, total = among or (0, copies)
    return seed * total % (2**31 - total + 1) + first


def episode_seeds(seed: int) -> Iterator[int]:
    random = np.random.default_rng([seed, zlib.crc32(b"episodes")])
    while True:
        yield int(random.integers(2**31))


class ParameterDraws:
    """Each parameter has its own random stream in each copy, wherever that copy runs."""

    def __init__(self, seed: int, among: Among = None) -> None:
        self._seed, self._first = seed, among[0] if among else 0
        self._streams: dict[str, tuple[Sampler, dict[int, np.random.Generator]]] = {}

    def update(self, samplers: Mapping[str, Sampler]) -> None:
        """Add or replace samplers. One that has not changed carries on with its streams."""
        for name, sampler in samplers.items():
            if name not in self._streams or self._streams[name][0] != sampler:
                self._streams[name] = sampler, {}

    def draw(self, episodes: int, copy: int = 0) -> dict[str, NDArray[np.float64]]:
        """For each parameter, one value per episode."""
        values = {}
        for name, (sampler, streams) in self._streams.items():
            if copy not in streams:
                seed = sampler.seed if sampler.seed >= 0 else self._seed
                key = [seed, zlib.crc32(name.encode()), self._first + copy]
                streams[copy] = np.random.default_rng(key)
            values[name] = _draw(sampler, streams[copy], episodes)
        return values

    def reset_options(self, copy: int = 0) -> dict[str, Any] | None:
        """One episode's values, as the `options` of a game's `reset`. None if there are none."""
        return {name: float(value[0]) for name, value in self.draw(1, copy).items()} or None


def _draw(sampler: Sampler, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    match sampler:
        case Constant():
            return np.full(count, sampler.value, np.float64)
        case Uniform():
            return rng.uniform(sampler.min_value, sampler.max_value, count)
        case Gaussian():
            return rng.normal(sampler.mean, abs(sampler.st_dev), count)
        case MultiRangeUniform():
            low, high = np.array(sampler.intervals, np.float64).T
            width = high - low
            # As in Unity, an interval is as likely as it is wide. Mere points are equally likely.
            chosen = rng.choice(len(low), count, p=width / width.sum() if width.any() else None)
            return rng.uniform(low[chosen], high[chosen], count)
        case _:
            assert_never(sampler)
