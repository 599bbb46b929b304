"""Columns of equal length, whose rows are handed out and taken back."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from tiltyard.errors import RunError
from tiltyard.experience.columns import Column, HostColumn, Index

NO_ROW = 0  # never handed out, so a link can point here and be followed without a branch
_CHUNK_BYTES = 1 << 25

C = TypeVar("C", bound=Column)


class Table:
    """A row is free again once nothing holds it. The table grows if it runs out."""

    def __init__(self, capacity: int) -> None:
        self.capacity = self._planned = capacity + 1
        self._columns: dict[str, Column] = {}
        self._holds = self.host_column("holds", "int64")
        # Freed rows are reused before fresh ones, which keeps untouched pages out of memory.
        self._freed, self._freed_count = HostColumn(self.capacity, (), "int64"), 0
        self._first_fresh = NO_ROW + 1

    @property
    def free(self) -> int:
        return self._freed_count + self.capacity - self._first_fresh

    @property
    def growth(self) -> float:
        """Its capacity, as a multiple of what it began with."""
        return self.capacity / self._planned

    def add(self, name: str, column: C) -> C:
        self._columns[name] = column
        return column

    def host_column(self, name: str, dtype: str, shape: tuple[int, ...] = ()) -> HostColumn:
        return self.add(name, HostColumn(self.capacity, shape, dtype))

    def allocate(self, count: int) -> Index:
        """New rows, each held once. They still contain whatever was last written to them."""
        if count > self.free:
            self._grow(max(self.capacity * 3 // 2, self.capacity + count))
        reused = min(count, self._freed_count)
        self._freed_count -= reused
        rows = np.arange(self._first_fresh - reused, self._first_fresh + count - reused)
        rows[:reused] = self._freed.array[self._freed_count : self._freed_count + reused][::-1]
        self._first_fresh += count - reused
        self._holds.array[rows] = 1
        return rows

    def hold(self, rows: Index) -> None:
        """Hold each row once for every time that it is listed."""
        np.add.at(self._holds.array, rows, 1)

    def drop(self, rows: Index) -> Index:
        """Undo `hold`, and return the rows that this set free."""
        holds = self._holds.array
        np.subtract.at(holds, rows, 1)
        freed: Index = rows[holds[rows] == 0]
        if len(freed) > 1:
            freed = np.unique(freed)
        self._put_back(freed)
        return freed

    def dump(self, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        """Every column, in pieces small enough for a table that is larger than RAM."""
        used = int(np.flatnonzero(self._holds.array).max(initial=NO_ROW)) + 1
        yield f"{prefix}/rows", np.array(used)
        for name, column in self._columns.items():
            piece = _CHUNK_BYTES // max(column.read(np.array([NO_ROW])).nbytes, 1) + 1
            for start in range(0, used, piece):
                rows = np.arange(start, min(start + piece, used))
                yield f"{prefix}/{name}/{start}", column.read(rows).numpy(force=True)

    def restore(self, prefix: str, pieces: Mapping[str, NDArray[Any]]) -> None:
        """Fill a new table from `dump`'s pieces."""
        used = int(pieces[f"{prefix}/rows"])
        if used > self.capacity:
            self._grow(used)
        for name, column in self._columns.items():
            start = 0
            while start < used:
                values = torch.from_numpy(pieces[f"{prefix}/{name}/{start}"])
                column.write(np.arange(start, start + len(values)), values)
                start += len(values)
        self._first_fresh = used
        self._put_back(np.flatnonzero(self._holds.array[1:used] == 0) + 1)

    def _grow(self, capacity: int) -> None:
        try:
            for column in (*self._columns.values(), self._freed):
                column.grow(capacity)
        except (MemoryError, OSError, torch.OutOfMemoryError) as error:
            raise RunError(
                f"There is no room to hold {capacity:,} steps of experience. Lower buffer_size, "
                "time_horizon, sequence_length or the number of agents, and --resume."
            ) from error
        self.capacity = capacity

    def _put_back(self, rows: Index) -> None:
        self._freed.array[self._freed_count : self._freed_count + len(rows)] = rows[::-1]
        self._freed_count += len(rows)
