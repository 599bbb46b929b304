"""A run's time limit, which counts from the game's first decision."""

import math

from tiltyard.runs.reporting.timers import Timers


class TimeLimit:
    def __init__(self, seconds: float | None, timers: Timers) -> None:
        self.seconds, self._timers = seconds, timers
        self._start = math.inf  # the Editor may not be up for hours

    def start(self) -> None:
        self._start = min(self._start, self._timers.elapsed)

    @property
    def elapsed(self) -> float:
        return max(self._timers.elapsed - self._start, 0.0)

    @property
    def left(self) -> float:
        return (self.seconds or math.inf) - self.elapsed

    def share_used(self) -> float:
        return self.elapsed / self.seconds if self.seconds else 0.0
