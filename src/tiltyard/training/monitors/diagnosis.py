"""Warning of each finding once, as soon as the evidence allows, and keeping that evidence."""

import logging
import time
from collections.abc import Mapping, Sequence

from tiltyard.diagnosis.evidence import Evidence, write_evidence
from tiltyard.diagnosis.findings import findings
from tiltyard.diagnosis.rules.common import has_stalled
from tiltyard.runs.folder import RunFolder
from tiltyard.training.shared import SharedState
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_LEAST_INTERVAL, _GROWTH = 1_000, 0.2  # steps between looks, and as a share of the steps so far
_WRITE_SECONDS = 1.0  # at least, between writes that have no news


class Diagnoser:
    """It holds the evidence back until `start_writing`."""

    def __init__(
        self, run: RunFolder, trainers: Mapping[str, Trainer], shared: SharedState
    ) -> None:
        self._run, self._trainers, self._shared = run, trainers, shared
        self._written: dict[str, Evidence] = {}
        self._next_look: dict[str, int] = {}
        self._next_write = 0.0
        self._warned: set[tuple[str, str]] = set()

    def start_writing(self, trainer: Trainer) -> None:
        self._written[trainer.name] = trainer.recorder.evidence

    def look_if_due(self, active: Sequence[Trainer]) -> None:
        for trainer in active:
            if trainer.step - trainer.first_step >= self._next_look.get(
                trainer.name, _LEAST_INTERVAL
            ):
                self._look(trainer)

    def finish(self, *, finished: bool) -> None:
        for trainer in self._trainers.values():
            trainer.recorder.evidence.is_finished = finished
            self._next_write = 0.0
            self._look(trainer)

    def _look(self, trainer: Trainer) -> None:
        name, evidence = trainer.name, trainer.recorder.evidence
        steps = trainer.step - trainer.first_step
        self._next_look[name] = steps + max(_LEAST_INTERVAL, int(_GROWTH * steps))
        trainer.recorder.catch_up()
        evidence.starts_trained, evidence.updates = trainer.starts_trained, trainer.updates
        evidence.budget = trainer.settings.max_steps - trainer.first_step
        evidence.may_add_memory = bool(trainer.coach and trainer.coach.may_try_memory)
        self._follow_lessons(evidence)
        if trainer.self_play:
            evidence.teams = self._shared.league.results
        if has_stalled(evidence):
            trainer.recorder.test_recall()
        found = findings(evidence)
        for finding in found:
            if (name, finding.kind) not in self._warned:
                logger.warning("%s: %s [%s]", name, finding.message, finding.kind)
                self._next_write = 0.0
        self._warned |= {(name, finding.kind) for finding in found}
        if name in self._written and time.monotonic() >= self._next_write:
            self._next_write = time.monotonic() + _WRITE_SECONDS
            write_evidence(self._run, self._written)

    def _follow_lessons(self, evidence: Evidence) -> None:
        known = {(each.parameter, each.name): each for each in evidence.lessons}
        evidence.lessons = self._shared.curriculum.waiting_for(evidence.behavior)
        for lesson in evidence.lessons:
            earlier = known.get((lesson.parameter, lesson.name))
            lesson.began_at = earlier.began_at if earlier else evidence.steps
            is_stalled = earlier is not None and earlier.best == lesson.best
            lesson.best_at = earlier.best_at if earlier and is_stalled else evidence.steps
