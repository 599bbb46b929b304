"""The peak memory of a trainer's processes."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

_POLL_SECONDS = 0.25
# Counting a worker's private pages walks its memory, which would slow the side that has workers.
_WORKER_POLL_SECONDS = 2


def wait_for_peak(trainer: psutil.Popen, *, leaving_out: str) -> int:
    """Bytes, once it has exited. Processes with `leaving_out` among their arguments do not count.

    This is the main process's peak resident size, as the kernel tracks it, plus the peak of its
    workers' private pages. So a page that they share counts once, and a library counts in full
    even if a player has it loaded too.
    """
    main = workers = 0
    next_worker_poll = 0.0
    while trainer.poll() is None:
        with suppress(psutil.NoSuchProcess, OSError):
            status = Path(f"/proc/{trainer.pid}/status").read_bytes()
            if high_water := re.search(rb"VmHWM:\s*(\d+) kB", status):
                main = int(high_water[1]) * 1024
            if time.monotonic() >= next_worker_poll:
                next_worker_poll = time.monotonic() + _WORKER_POLL_SECONDS
                workers = max(workers, _private_bytes(trainer, leaving_out))
        time.sleep(_POLL_SECONDS)
    return main + workers


def _private_bytes(trainer: psutil.Popen, leaving_out: str) -> int:
    own = [p for p in trainer.children(recursive=True) if leaving_out not in p.cmdline()]
    return sum(process.memory_full_info().uss for process in own)
