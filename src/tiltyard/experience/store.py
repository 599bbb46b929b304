"""Linked rows: the one store behind rollouts and replay."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.envs.environment import Steps
from tiltyard.experience import frames
from tiltyard.experience.batches import Rows
from tiltyard.experience.columns import Column, Index, Placement
from tiltyard.experience.groups import Groups
from tiltyard.experience.table import NO_ROW, Table
from tiltyard.specs import BehaviorSpec

_LINK_BYTES = 34  # the host's bookkeeping for each row


@dataclass(frozen=True)
class Layout:
    """What a row holds."""

    spec: BehaviorSpec
    distribution_size: int = 0
    memory_size: int = 0
    critic_memory_size: int = 0
    with_groups: bool = False

    def columns(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and dtype of each field of `Rows` but the observations."""
        actions = self.spec.actions
        return {
            "reward": ((), "float32"),
            "group_reward": ((), "float32"),
            "terminated": ((), "bool"),
            "mask": ((sum(actions.branches),), "bool"),
            "continuous": ((actions.continuous,), "float32"),
            "discrete": ((len(actions.branches),), "int64"),
            "distribution": ((self.distribution_size,), "float32"),
            "memory": ((self.memory_size,), "float32"),
            "critic_memory": ((self.critic_memory_size,), "float32"),
        }

    def bytes_for(self, rows: int) -> int:
        columns = self.columns().values()
        total = rows * (_LINK_BYTES + sum(math.prod(s) * np.dtype(t).itemsize for s, t in columns))
        for sensor in self.spec.sensors:
            if frames.is_shared(sensor):
                total += frames.frame_capacity(rows) * (frames.frame_bytes(sensor) + 16)
                total += rows * sensor.stack * 8
            else:
                total += rows * sensor.stack * frames.frame_bytes(sensor)
        return total


class StoredActions(NamedTuple):
    """How the waiting rows of a `Steps` were answered."""

    continuous: NDArray[np.float32]
    discrete: NDArray[np.int64]
    distribution: NDArray[np.float32]


class Segments(NamedTuple):
    """Runs of one agent's consecutive steps, each named by the row that follows its last step."""

    ends: Index
    lengths: Index


NO_SEGMENTS = Segments(np.empty(0, np.int64), np.empty(0, np.int64))


class Experience:
    """One row for each report of an agent, linked to that agent's previous row.

    An episode's last observation is a row of its own, so every observation is stored once. Steps
    gather into a segment until there are `horizon` of them or the episode ends. `append` and `cut`
    return the segments that they close, and those stay in the store until `release`.
    """

    def __init__(self, layout: Layout, horizon: int, capacity: int, placement: Placement) -> None:
        self.horizon = horizon
        self._table = table = Table(capacity)
        self._previous = table.host_column("previous", "int64")
        self._position = table.host_column("position", "int64")  # within the row's segment
        self._position.array[NO_ROW] = -1
        self._waiting = table.host_column("waiting", "bool")  # for its successor
        # A row is needed as a step of its own segment, and as the end of the one before.
        self._uses = table.host_column("uses", "int8")
        self.groups = Groups(table) if layout.with_groups else None

        self._sensors: list[Column | frames.Frames] = []
        for index, sensor in enumerate(layout.spec.sensors):
            name = f"observation_{index}"
            if frames.is_shared(sensor):
                self._sensors.append(frames.Frames(table, name, sensor, placement))
            else:
                column = placement.column(table.capacity, sensor.shape, sensor.dtype)
                self._sensors.append(table.add(name, column))
        self._stacks = [sensor for sensor in self._sensors if isinstance(sensor, frames.Frames)]
        self._columns = {
            name: table.add(name, placement.column(table.capacity, shape, dtype))
            for name, (shape, dtype) in layout.columns().items()
        }
        self._unused = {name for name, (shape, _) in layout.columns().items() if shape == (0,)}

    def append(
        self,
        previous: Index,
        steps: Steps,
        memory: NDArray[np.float32],
        answer: StoredActions | None,
    ) -> tuple[Index, Segments]:
        """Store `steps`, and return their rows. `previous` is NO_ROW at an episode's start."""
        rows, ended = self._table.allocate(len(previous)), steps.ended
        self._write(rows, previous, steps, memory, answer)
        self._previous.array[rows] = previous
        self._waiting.array[previous] = False
        self._waiting.array[rows[ended:]] = True
        self._uses.array[rows] = 1

        position = self._position.array[previous] + 1
        closing = position == self.horizon
        if ended:
            closing[:ended] = position[:ended] > 0
        closed = NO_SEGMENTS
        if closing.any():
            closed = Segments(rows[closing], position[closing])
            self._uses.array[closed.ends] = 2
            position[closing] = 0
        self._position.array[rows] = position
        if ended:
            self._stop_using(rows[:ended])  # no step will ever start from a last observation
        return rows, closed

    def cut(self, rows: Index | None = None) -> Segments:
        """End the episodes of waiting rows (by default, all) as if they were truncated there."""
        if rows is None:
            rows = np.flatnonzero(self._waiting.array)
        self._waiting.array[rows] = False
        position = self._position.array[rows]
        closed = Segments(rows[position > 0], position[position > 0])
        self._uses.array[closed.ends] += 1
        if self.groups:
            self.groups.leave(rows)
        self._stop_using(rows)
        return closed

    def close_open_segments(self) -> Segments:
        """End every segment at its agent's waiting row. The episodes go on."""
        rows = np.flatnonzero(self._waiting.array & (self._position.array > 0))
        closed = Segments(rows, self._position.array[rows])
        self._uses.array[rows] += 1
        self._position.array[rows] = 0
        return closed

    def trace(self, segments: Segments) -> Index:
        """The rows of all the segments' steps, segment after segment, each in order of time."""
        previous = self._previous.array
        if self.horizon == 1:
            return previous[segments.ends]
        # With the longest first, those still being walked are always a prefix.
        order = np.argsort(-segments.lengths, kind="stable")
        cursor, stop = segments.ends[order], np.cumsum(segments.lengths)[order]
        longer_than = len(order) - np.cumsum(np.bincount(segments.lengths))[:-1]
        rows = np.empty(segments.lengths.sum(), np.int64)
        for back, count in enumerate(longer_than.tolist(), start=1):
            rows[stop[:count] - back] = cursor = previous[cursor[:count]]
        return rows

    def read(self, rows: Index) -> Rows:
        observations = [sensor.read(rows) for sensor in self._sensors]
        return Rows(observations, *(column.read(rows) for column in self._columns.values()))

    def set_critic_memory(self, rows: Index, memory: Tensor) -> None:
        self._columns["critic_memory"].write(rows, memory)

    def release(self, segments: Segments) -> None:
        self._stop_using(self.trace(segments))
        self._stop_using(segments.ends)

    def pin(self, rows: Index) -> None:
        """Keep the rows from being reused, until `unpin`. Every row in use has one pin already."""
        self._table.hold(rows)

    def unpin(self, rows: Index) -> None:
        freed = self._table.drop(rows)
        for stack in self._stacks:
            stack.release(freed)

    def has_room(self, rows: int) -> bool:
        """Whether that many more rows are sure to fit without growing."""
        stacks_fit = all(each.table.free >= rows * each.stack for each in self._stacks)
        return stacks_fit and self._table.free >= rows

    @property
    def growth(self) -> float:
        return max(table.growth for table in self._tables().values())

    @property
    def rows_in_use(self) -> int:
        return self._table.capacity - 1 - self._table.free

    def dump(self) -> Iterator[tuple[str, NDArray[Any]]]:
        for prefix, table in self._tables().items():
            yield from table.dump(prefix)

    def restore(self, pieces: Mapping[str, NDArray[Any]]) -> None:
        for prefix, table in self._tables().items():
            table.restore(prefix, pieces)

    def _tables(self) -> dict[str, Table]:
        stacks = {f"frames_{index}": each.table for index, each in enumerate(self._stacks)}
        return {"steps": self._table, **stacks}

    def _write(
        self,
        rows: Index,
        previous: Index,
        steps: Steps,
        memory: NDArray[np.float32],
        answer: StoredActions | None,
    ) -> None:
        for sensor, values in zip(self._sensors, steps.observations, strict=True):
            if isinstance(sensor, frames.Frames):
                sensor.write(rows, previous, values)
            else:
                sensor.write(rows, values)

        group_reward = 0.0 if steps.group_reward is None else steps.group_reward
        if self.groups:
            group_reward = group_reward + self.groups.append(rows, previous, steps)
        self._set("reward", rows, steps.reward)
        self._set("group_reward", rows, group_reward)
        self._set("terminated", rows, steps.terminated)
        self._set("mask", rows, True if steps.action_mask is None else steps.action_mask)
        self._set("memory", rows, memory)
        self._set("critic_memory", rows, 0.0)
        if answer is not None:
            waiting = rows[steps.ended :]
            self._set("continuous", waiting, answer.continuous)
            self._set("discrete", waiting, answer.discrete)
            self._set("distribution", waiting, answer.distribution)

    def _set(self, name: str, rows: Index, values: NDArray[Any] | float) -> None:
        if name not in self._unused:
            self._columns[name].write(rows, values)

    def _stop_using(self, rows: Index) -> None:
        uses = self._uses.array
        uses[rows] -= 1
        rows = rows[uses[rows] == 0]
        if not len(rows):
            return
        if self.groups:
            rows = np.concatenate([rows, self.groups.release(rows)])
        self.unpin(rows)
