"""Preallocated arrays in RAM, in a memory-mapped file or on an accelerator."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.system.scratch import temporary_file

Index = NDArray[np.int64]
CPU = torch.device("cpu")


class Column(Protocol):
    def write(self, rows: Index, values: NDArray[Any] | Tensor | float) -> None: ...

    def read(self, rows: Index) -> Tensor:
        """A copy of the rows, on the column's own device."""

    def grow(self, capacity: int) -> None: ...


class HostColumn:
    """In RAM, or in a file inside `folder`. NumPy indexes a few rows far sooner than torch."""

    def __init__(
        self, capacity: int, shape: tuple[int, ...], dtype: str, folder: Path | None = None
    ) -> None:
        self._folder = folder
        self.array = self._zeros((capacity, *shape), np.dtype(dtype))

    def write(self, rows: Index, values: NDArray[Any] | Tensor | float) -> None:
        self.array[rows] = values.numpy(force=True) if isinstance(values, Tensor) else values

    def read(self, rows: Index) -> Tensor:
        return torch.from_numpy(self.array.take(rows, axis=0))

    def grow(self, capacity: int) -> None:
        old = self.array
        self.array = self._zeros((capacity, *old.shape[1:]), old.dtype)
        self.array[: len(old)] = old

    def _zeros(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        if self._folder is None or not size:
            return np.zeros(shape, dtype)  # pages cost nothing until they are written
        # The mapping keeps the file alive, and the system deletes it however this process ends.
        with temporary_file(self._folder) as file:
            if hasattr(os, "posix_fallocate"):
                # Writing to a sparse mapping on a full disk would kill the process outright.
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


class DeviceColumn:
    def __init__(
        self, capacity: int, shape: tuple[int, ...], dtype: str, device: torch.device
    ) -> None:
        self.tensor = torch.zeros((capacity, *shape), dtype=getattr(torch, dtype), device=device)

    def write(self, rows: Index, values: NDArray[Any] | Tensor | float) -> None:
        source = values if isinstance(values, Tensor) else torch.tensor(values)
        self.tensor[self._index(rows)] = move(source.to(self.tensor.dtype), self.tensor.device)

    def read(self, rows: Index) -> Tensor:
        return self.tensor[self._index(rows)]

    def grow(self, capacity: int) -> None:
        old = self.tensor
        self.tensor = old.new_zeros((capacity, *old.shape[1:]))
        self.tensor[: len(old)] = old

    def _index(self, rows: Index) -> Tensor:
        return move(torch.tensor(rows), self.tensor.device)


@dataclass(frozen=True)
class Placement:
    """Where columns live: on a device or, given a folder, in files there."""

    device: torch.device = CPU
    folder: Path | None = None

    def column(self, capacity: int, shape: tuple[int, ...], dtype: str) -> Column:
        if self.device.type == "cpu":
            return HostColumn(capacity, shape, dtype, self.folder)
        return DeviceColumn(capacity, shape, dtype, self.device)

    def __str__(self) -> str:
        return "disk" if self.folder else str(self.device)


def move(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to `device`, without making the host wait where that is safe."""
    if device.type != "cuda":
        return tensor.to(device)
    return (tensor.pin_memory() if tensor.is_cpu else tensor).to(device, non_blocking=True)
