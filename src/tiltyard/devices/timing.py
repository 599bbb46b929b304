"""Timing a piece of work on any device."""

import time
from collections.abc import Callable

import torch


def seconds_for(work: Callable[[], object], device: torch.device) -> float:
    """From the quickest of a few rounds, since the first warms the device up."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(2):
            work()
        torch.zeros((), device=device).item()  # which waits for the device
        times.append((time.perf_counter() - start) / 2)
    return min(times)
