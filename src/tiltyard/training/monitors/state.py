"""Telling `tiltyard status` and `tiltyard watch` how far a run has come."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tiltyard.runs.reporting.timers import Timers
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.runs.steering.state import BehaviorState
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.monitors.speed import Speed
from tiltyard.training.time_limit import TimeLimit
from tiltyard.training.trainer import Trainer

_SECONDS = 0.5


class StateReporter:
    def __init__(
        self,
        endpoint: Endpoint,
        trainers: Mapping[str, Trainer],
        curriculum: Curriculum,
        timers: Timers,
        time_limit: TimeLimit,
    ) -> None:
        self._endpoint, self._trainers, self._curriculum = endpoint, trainers, curriculum
        self._timers, self._time_limit, self._next_time = timers, time_limit, 0.0
        self._speeds: dict[str, Speed] = defaultdict(Speed)

    def report_if_due(self, active: Sequence[Trainer]) -> None:
        if self._timers.elapsed >= self._next_time:
            self._next_time = self._timers.elapsed + _SECONDS
            self.report()

    def report(self) -> None:
        if not self._trainers:  # a resumed run keeps its earlier figures until it has new ones
            return
        behaviors = {name: self._state(each) for name, each in self._trainers.items()}
        waits = [_wait(behaviors[k]) for k, each in self._trainers.items() if each.is_training]
        left = min(max(waits, default=math.inf), self._time_limit.left)
        self._endpoint.update(
            behaviors=behaviors,
            lessons=dict(self._curriculum.lessons),
            stages=dict(self._timers.seconds),
            seconds_left=max(left, 0.0) if math.isfinite(left) else None,
        )

    def _state(self, trainer: Trainer) -> BehaviorState:
        return BehaviorState(
            steps=trainer.step,
            max_steps=trainer.budget.last_step,
            score=trainer.scores.shipped,
            steps_per_second=self._speeds[trainer.name].at(self._timers.elapsed, trainer.step),
        )


def _wait(state: BehaviorState) -> float:
    if state.max_steps is None or not state.steps_per_second:
        return math.inf
    return (state.max_steps - state.steps) / state.steps_per_second
