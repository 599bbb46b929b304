"""All that an agent observes, as one row of numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Steps
from tiltyard.playtesting.games.game import Bounds
from tiltyard.specs import BehaviorSpec, Floats, SensorSpec

Array = NDArray[np.float64]

_MOST_PIXELS, _BLOCKS = 1024, 12  # a larger image becomes the means of 12 by 12 blocks


class Observed:
    def __init__(self, spec: BehaviorSpec, declared: Sequence[Bounds | None]) -> None:
        self._sensors = spec.sensors
        sizes = [math.prod(_shape(sensor)) for sensor in spec.sensors]
        self.sensor = np.repeat(np.arange(len(sizes)), sizes)  # of each value
        self.is_pixel = np.repeat([each.kind == "image" for each in spec.sensors], sizes)
        pairs = list(zip(spec.sensors, sizes, strict=True))
        self.names = [f"{sensor.name}:{index}" for sensor, size in pairs for index in range(size)]
        self.declared: Bounds = np.hstack(
            [
                np.tile([[-np.inf], [np.inf]], size)
                if bounds is None or sensor.kind == "image"
                else bounds
                for (sensor, size), bounds in zip(pairs, declared, strict=True)
            ]
        )

    def rows(self, steps: Steps) -> Floats:
        parts = [
            (_pooled(values) if _is_large(sensor) else values).reshape(len(steps), -1)
            for sensor, values in zip(self._sensors, steps.observations, strict=True)
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _is_large(sensor: SensorSpec) -> bool:
    return len(sensor.shape) == 3 and math.prod(sensor.shape) > _MOST_PIXELS


def _shape(sensor: SensorSpec) -> Sequence[int]:
    return [min(side, _BLOCKS) for side in sensor.shape[1:]] if _is_large(sensor) else sensor.shape


def _pooled(images: NDArray[Any]) -> NDArray[Any]:
    # Channels get different weights, or a move from one to another would not show.
    weights = np.linspace(1, 2, images.shape[1], dtype=np.float32)
    pooled: NDArray[Any] = np.tensordot(images, weights / weights.sum(), (1, 0))
    for axis in (1, 2):
        side = pooled.shape[axis]
        blocks = min(side, _BLOCKS)
        pooled = np.add.reduceat(pooled, np.arange(blocks) * side // blocks, axis) * (blocks / side)
    return pooled
