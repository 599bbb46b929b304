"""How to share this machine's cores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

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


@contextmanager
def passive_threads() -> Iterator[None]:
    """If torch is first loaded in this block, its idle threads sleep and do not spin.

    Beside the Editor or a busy game, spinning makes an update up to three times slower.
    """
    name = "OMP_WAIT_POLICY"
    is_chosen = name in os.environ
    os.environ.setdefault(name, "PASSIVE")
    try:
        yield
    finally:
        if not is_chosen:
            os.environ.pop(name, None)
