"""Scores between a run's first summaries, so that a short run has a curve in its report."""

from tiltyard.runs.reporting.events import EventFile
from tiltyard.runs.reporting.statistics import (
    ELO,
    FEW_SUMMARIES,
    GROUP_REWARD,
    REWARD,
    REWARD_RATE,
    Statistics,
)

_GROWTH, _LEAST_STEPS = 0.05, 50  # from one point to the next: a run may end at any step


class EarlyPoints:
    """It reads the figures that gather for the next summary, and leaves them as they are."""

    def __init__(self, statistics: Statistics, events: EventFile, summary_freq: int) -> None:
        self._statistics, self._events = statistics, events
        self._last_step = (FEW_SUMMARIES + 1) * summary_freq
        self._seen: dict[str, tuple[float, int]] = {}  # each figure's total and count
        self.next_step = _LEAST_STEPS

    def write(self, step: int, when: float) -> None:
        self.next_step = step + max(int(_GROWTH * step), _LEAST_STEPS)
        if step > self._last_step:
            return
        values = {}
        for tag in (REWARD, GROUP_REWARD, REWARD_RATE, ELO):
            total, count = self._seen.get(tag, (0.0, 0))
            if (figure := self._statistics.get(tag)) and figure.count > count:
                values[tag] = (figure.total - total) / (figure.count - count)
                self._seen[tag] = figure.total, figure.count
        if values:
            self._events.add_early_points(step, values, when)

    def write_before_summary(self, step: int, when: float) -> None:
        """The summary is about to take the figures."""
        self.write(step, when)
        self._seen = {}
