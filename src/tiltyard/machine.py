"""How to share this machine's cores."""

import os

import psutil


def usable_cores() -> int:
    """The number of cores that a single run would use."""
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(chosen)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)


def thread_limits(threads: int) -> dict[str, str]:
    """Environment variables that keep torch and NumPy to a share of the cores."""
    names = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
    return dict.fromkeys(names, str(max(threads, 1)))
