"""A trainer's side of a race: it hands in models, and its clock stands still while they are judged.

Upstream's Python 3.10 imports this too.
"""

import json
import math
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path

VARIABLE = "BENCHMARK_RACE"  # holds Stopwatch's arguments
GROWTH = 0.05  # the time between models, as a share of the time so far
GO_ON = "go on\n"


class Stopwatch:
    """`judge` is a socket's descriptor. `first` is the seconds until the first model."""

    def __init__(self, judge: int, first: float, most_steps: int) -> None:
        self._judge = socket.socket(fileno=judge).makefile("rw", encoding="utf-8")
        self._next, self._most_steps = first, most_steps
        self._start, self._stood_still = math.nan, 0.0
        self.is_over = False

    @classmethod
    def from_environment(cls) -> "Stopwatch":
        return cls(**json.loads(os.environ[VARIABLE]))

    def is_due(self, steps: int) -> bool:
        if math.isnan(self._start):
            self._start = self._now()
        return self._now() - self._start >= self._next or steps >= self._most_steps

    def hand_in(self, steps: int, export: Callable[[Path], object]) -> None:
        """`export` writes the model, off the clock."""
        now, path = self._now(), Path("model.onnx").absolute()
        export(path)
        print(json.dumps([str(path), steps, now]), file=self._judge, flush=True)
        self.is_over = self._judge.readline() != GO_ON or steps >= self._most_steps
        self._stood_still = time.monotonic() - now
        self._next = (now - self._start) * (1 + GROWTH)

    def _now(self) -> float:
        return time.monotonic() - self._stood_still
