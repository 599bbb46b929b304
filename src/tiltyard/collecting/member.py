"""What a pool knows of one of its collectors."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from tiltyard.collecting.link import Link
from tiltyard.collecting.orders import Order, Report

if TYPE_CHECKING:
    from tiltyard.acting.seats import Lineup
    from tiltyard.acting.weights import Weights

_TIMED_ORDERS = 8
_ROUND_TRIPS = 4  # from a report to the order that replaces it, with some to spare


class OpenOrder(NamedTuple):
    steps: int
    parameters: int  # how often they had been set before it


@dataclass
class Member:
    link: Link
    players: list[int]
    is_playing: bool  # or else it is starting, and the others play on without it
    changes: Order = field(default_factory=Order)  # for its next order
    ordered: deque[OpenOrder] = field(default_factory=deque)
    overtaken: int = 0  # orders from before the last reset, whose reports are still to come
    report: Report | None = None  # for its oldest open order, until the trainer takes it
    _timings: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=_TIMED_ORDERS))
    _taken: int = 0  # steps, since its first report after a reset
    _taken_since: float | None = None
    _weights: dict[str, "Weights"] = field(default_factory=dict)  # those that it has, by behavior
    _lineups: dict[str, "Lineup"] = field(default_factory=dict)

    @property
    def speed(self) -> float:
        """Steps a second while it plays, or 0 until that is known."""
        seconds = sum(seconds for _, seconds in self._timings)
        return seconds and sum(steps for steps, _ in self._timings) / seconds

    @property
    def steps_in_transit(self) -> float:
        """Those that the trainer takes from it in the time that messages are on their way."""
        if not (self._taken and self._taken_since):
            return 0.0
        delay = _ROUND_TRIPS * self.link.round_trip
        return self._taken * delay / max(time.perf_counter() - self._taken_since, delay)

    def take(self) -> tuple[OpenOrder, Report]:
        report, self.report = self.report, None
        assert report
        if report.steps:
            self._timings.append((report.steps, report.seconds))
        self._taken += report.steps
        self._taken_since = self._taken_since or time.perf_counter()
        return self.ordered.popleft(), report

    def update(self, behavior: str, weights: "Weights", lineup: "Lineup | None") -> None:
        """Its next order gets what it lacks. Mostly only the normalisers have moved."""
        if weights is not (earlier := self._weights.get(behavior)):
            self._weights[behavior] = weights
            if earlier and earlier.version == weights.version:
                weights = weights._replace(parameters=weights.parameters.new_empty(0))
            self.changes.weights[behavior] = weights
        if lineup and lineup is not self._lineups.get(behavior):
            self.changes.lineups[behavior] = self._lineups[behavior] = lineup

    def forget_orders(self) -> None:
        """For a reset, which overtakes them and replaces its policies."""
        self.overtaken += len(self.ordered) - bool(self.report)
        self.report, self._taken, self._taken_since = None, 0, None
        self.ordered.clear()
        self._weights.clear()
        self._lineups.clear()
