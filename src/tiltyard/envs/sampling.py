"""Per-episode values of environment parameters, for games that cannot draw their own."""

import zlib
from collections.abc import Mapping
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


class ParameterDraws:
    """Draws values of environment parameters. Each parameter has its own random stream."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._streams: dict[str, tuple[Sampler, np.random.Generator]] = {}

    def update(self, samplers: Mapping[str, Sampler]) -> None:
        """Add or replace samplers. One that has not changed carries on with its stream."""
        for name, sampler in samplers.items():
            if name in self._streams and self._streams[name][0] == sampler:
                continue
            seed = sampler.seed if sampler.seed >= 0 else self._seed
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            self._streams[name] = sampler, rng

    def draw(self, episodes: int) -> dict[str, NDArray[np.float64]]:
        """For each parameter, one value per episode."""
        return {name: _draw(*stream, episodes) for name, stream in self._streams.items()}

    def reset_options(self) -> dict[str, Any] | None:
        """One episode's values, as the `options` of a game's `reset`. None if there are none."""
        return {name: float(value[0]) for name, value in self.draw(1).items()} or None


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
