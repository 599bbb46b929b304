"""This machine's cores and memory, and how to share them."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

# Control groups are how Linux limits a container, a service or a cluster's job.
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The number of cores that a single run may use."""
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(chosen), 1)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    quotas = [math.ceil(time / period) for time, period in limits]
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1, *quotas)


def free_memory() -> int:
    """The bytes of RAM that this process may yet take."""
    used = psutil.Process().memory_info().rss
    limits = [*_limits("memory.max"), *_limits("memory.limit_in_bytes")]
    return int(min([psutil.virtual_memory().available, *(each - used for (each,) in limits)]))


class Usage(NamedTuple):
    cpu_seconds: float
    bytes: int  # of memory


def usage_of(processes: Iterable[psutil.Process]) -> Usage:
    """So far, and in all. Those that have ended count for nothing."""
    seconds, size = 0.0, 0
    for each in processes:
        with suppress(psutil.Error):
            times = each.cpu_times()
            seconds, size = seconds + times.user + times.system, size + each.memory_info().rss
    return Usage(seconds, size)


def _limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group that limits this process with them."""
    folders = set()
    with suppress(OSError):  # not Linux
        for line in _OWN_CGROUPS.read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            own = PurePosixPath(path.lstrip("/"))
            folders |= {_CGROUPS / controllers / each for each in (own, *own.parents)}
    for folder in folders:
        with suppress(OSError):
            words = " ".join((folder / name).read_text(encoding="ascii") for name in names).split()
            if words and all(map(str.isdecimal, words)):  # "max" and -1 are no limit
                yield [*map(int, words)]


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
