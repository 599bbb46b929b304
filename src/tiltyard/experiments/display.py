"""Showing several runs at once: their logs, and on a terminal their progress."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tiltyard.console import Terminal, printable
from tiltyard.experiments.jobs import Logged, Progress
from tiltyard.training.monitors.progress import live_display
from tiltyard.wording import counted, duration

logger = logging.getLogger(__name__)

_DRAW_SECONDS = 0.25


class ProgressDisplay:
    """Shows jobs' progress and logs. Unless `verbose`, it shows only warnings, each once."""

    def __init__(self, live: Live | None, *, verbose: bool) -> None:
        self._live, self._verbose = live, verbose
        self._running: dict[str, Progress] = {}
        self._warnings: set[str] = set()
        self._started, self._next_draw = time.monotonic(), 0.0
        self._work_done = 0.0  # in jobs, since the start

    def log(self, event: Logged) -> None:
        if not self._verbose:
            if event.level < logging.WARNING or event.text in self._warnings:
                return
            self._warnings.add(event.text)
        lines = (f"[{event.job}] {line}" for line in event.text.splitlines())
        logger.log(event.level, "%s", "\n".join(lines))

    def advance(self, progress: Progress) -> None:
        # A resumed job's first report includes work that was done earlier.
        if before := self._running.get(progress.job):
            self._work_done += max(progress.share - before.share, 0)
        self._running[progress.job] = progress

    def remove(self, job: str, jobs_left: int) -> None:
        # A job that ends early counts as a whole job, since some of those left will end early too.
        if last := self._running.pop(job, None):
            self._work_done += 1 - last.share
        if jobs_left and not self._live:
            logger.info("%s", self._time_left(jobs_left))

    def draw(self, jobs_left: int) -> None:
        if self._live is None or time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _DRAW_SECONDS
        table = Table.grid(padding=(0, 2))
        for name, each in self._running.items():
            score = "none yet" if each.score is None else f"{each.score:.3f}"
            bar = ProgressBar(total=1, completed=each.share, width=20)
            table.add_row(Text(printable(name), "bold"), bar, f"{each.share:.0%}", f"score {score}")
        self._live.update(Group(table, Text(self._time_left(jobs_left))), refresh=True)

    def seconds_left(self, jobs_left: int) -> float | None:
        if not self._work_done:
            return None
        work_left = max(jobs_left - sum(each.share for each in self._running.values()), 0)
        return (time.monotonic() - self._started) * work_left / self._work_done

    def _time_left(self, jobs_left: int) -> str:
        runs = f"{counted(jobs_left, 'run')} to finish"
        seconds = self.seconds_left(jobs_left)
        return f"{runs}." if seconds is None else f"{runs}, in about {duration(seconds)}."


@contextmanager
def open_display(terminal: Terminal | None, *, verbose: bool) -> Iterator[ProgressDisplay]:
    with live_display(terminal) as live:
        yield ProgressDisplay(live, verbose=verbose)
