"""How much memory is free, and where a buffer will fit."""

import shutil
from pathlib import Path

import torch

from tiltyard.console import in_units
from tiltyard.devices.choice import present_device
from tiltyard.errors import ConfigError
from tiltyard.experience.columns import CPU, Placement
from tiltyard.system.machine import free_memory

# `auto` leaves the rest for the networks, the game and the system.
_SHARE_OF_FREE_GPU = 0.5
_SHARE_OF_FREE_RAM = 0.7


class MemoryBudget:
    """RAM is taken only as a buffer fills, so this remembers what a run's buffers were promised."""

    def __init__(self) -> None:
        self._promised = 0

    def place(
        self, requested: str, need: int, model_device: torch.device, folder: Path, where: str
    ) -> Placement:
        """Where a buffer of `need` bytes goes. `folder` is for `disk`, and `where` for errors."""
        free_ram = max(_free_bytes(CPU) - self._promised, 0)
        if requested == "auto":
            requested = "cpu" if need <= _SHARE_OF_FREE_RAM * free_ram else "disk"
            if model_device != CPU and need <= _SHARE_OF_FREE_GPU * _free_bytes(model_device):
                requested = str(model_device)
        if requested == "disk":
            folder.mkdir(parents=True, exist_ok=True)
            placement, free = Placement(CPU, folder), shutil.disk_usage(folder).free
        else:
            placement = Placement(present_device(requested, where))
            free = free_ram if placement.device == CPU else _free_bytes(placement.device)
        if need > free:
            raise ConfigError(
                f"{where}: the buffer needs {in_units(need)}, but {placement} has "
                f"{in_units(free)} free. Lower buffer_size or, for SAC, choose another "
                "buffer_device."
            )
        self._promised += need if placement == Placement() else 0
        return placement


def keep_freed_memory() -> None:
    """Otherwise glibc hands an update's tensors back to the system, and pays to get them again.

    It keeps up to twice the largest block that has been freed, of those below 32 MiB: see
    M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(30 << 20, dtype=torch.uint8)


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    ram = free_memory()
    if device.type == "xpu":  # many cannot say what is free, and integrated ones share the RAM
        total = int(torch.xpu.get_device_properties(device).total_memory)
        return min(ram, total - torch.xpu.memory_reserved(device))
    if device.type == "mps":  # shares the machine's RAM
        return min(ram, torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())
    return ram
