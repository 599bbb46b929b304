"""Stacked observations, with the frames that they share stored once."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.experience.columns import Index, Placement
from tiltyard.experience.table import NO_ROW, Table
from tiltyard.specs import SensorSpec

# Below this, the links to a frame would cost about as much as sharing it saves.
SMALLEST_SHARED_BYTES = 256


def frame_bytes(sensor: SensorSpec) -> int:
    return math.prod(sensor.shape) * np.dtype(sensor.dtype).itemsize // sensor.stack


def is_shared(sensor: SensorSpec) -> bool:
    return sensor.stack > 1 and frame_bytes(sensor) >= SMALLEST_SHARED_BYTES


def frame_capacity(rows: int) -> int:
    """One frame a row, and some for the padding with which episodes begin."""
    return rows + rows // 16


class Frames:
    """Each row of `owner` lists the frames of its observation, which have a table of their own."""

    def __init__(self, owner: Table, name: str, sensor: SensorSpec, placement: Placement) -> None:
        self.stack = sensor.stack
        self._shape = sensor.shape
        self._links = owner.host_column(name, "int64", (sensor.stack,))
        self.table = Table(frame_capacity(owner.capacity))
        size = math.prod(sensor.shape) // sensor.stack
        self._data = self.table.add(
            "data", placement.column(self.table.capacity, (size,), sensor.dtype)
        )

    def write(self, rows: Index, previous: Index, observations: NDArray[Any]) -> None:
        frames = np.ascontiguousarray(observations).reshape(len(rows), self.stack, -1)
        raw = frames.view(np.uint8)  # compared as bytes, so that what is read back is identical
        links = np.full((len(rows), self.stack), NO_ROW)

        # If the stack moved on by one, all but its newest frame are in the previous row.
        known = np.flatnonzero(previous)
        candidates = self._links.array[previous[known], 1:]
        stored = self._data.read(candidates).numpy(force=True).view(np.uint8)
        links[known, :-1] = np.where((stored == raw[known, :-1]).all(axis=2), candidates, NO_ROW)
        self.table.hold(links[links != NO_ROW])

        for position in np.flatnonzero((links == NO_ROW).any(axis=0)):
            new = np.flatnonzero(links[:, position] == NO_ROW)
            if position:  # an episode's first stack repeats one padding frame
                repeats = (raw[new, position] == raw[new, position - 1]).all(axis=1)
                links[new[repeats], position] = earlier = links[new[repeats], position - 1]
                self.table.hold(earlier)
                new = new[~repeats]
            links[new, position] = fresh = self.table.allocate(len(new))
            self._data.write(fresh, frames[new, position])
        self._links.array[rows] = links

    def read(self, rows: Index) -> Tensor:
        return self._data.read(self._links.array[rows]).view(len(rows), *self._shape)

    def release(self, rows: Index) -> None:
        self.table.drop(self._links.array[rows].ravel())
