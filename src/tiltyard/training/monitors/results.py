"""Each behavior's results: for whoever follows the run, and in words at its end."""

import logging
from collections.abc import Callable, Mapping, Sequence

from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import finish_deferred, newest
from tiltyard.runs.reporting.timers import Timers
from tiltyard.runs.status import Status
from tiltyard.training.judging.filtering import needs_filter
from tiltyard.training.league import table
from tiltyard.training.results import MILESTONES, BehaviorResult
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_SECONDS = 0.25  # between reports


class ResultReporter:
    def __init__(
        self,
        run: RunFolder,
        trainers: Mapping[str, Trainer],
        timers: Timers,
        on_progress: Callable[[Sequence[BehaviorResult]], None],
    ) -> None:
        self._run, self._trainers, self._timers = run, trainers, timers
        self._on_progress, self._next_time, self._milestone = on_progress, 0.0, 0

    def report_if_due(self, active: Sequence[Trainer]) -> None:
        """At each milestone too, so that a search compares its trials at the same steps."""
        progress = min((each.progress for each in self._trainers.values()), default=0)
        milestone, now = int(progress * MILESTONES), self._timers.elapsed
        if milestone > self._milestone or now >= self._next_time:
            self._milestone, self._next_time = milestone, now + _SECONDS
            self._on_progress(self.results())

    def results(self) -> list[BehaviorResult]:
        return [
            BehaviorResult(
                name=name,
                steps=each.step,
                max_steps=each.settings.max_steps if each.learner else None,
                mean_reward=each.stats.mean_reward,
                model=self._run.behavior(name).final_model,
                score=each.scores.comparable,
                best_model=self._run.behavior(name).best_model if each.scores.best else None,
                updates=each.updates,
            )
            for name, each in self._trainers.items()
        ]

    def sum_up(self, *, is_saved: bool) -> None:
        for name, trainer in self._trainers.items():
            scores, stat = trainer.scores, trainer.settings.objective.stat
            if stat is not None and scores.score is None:
                message = "%s's objective is the stat %r, which the game never sent."
                logger.warning(message, name, stat)
            if is_saved and needs_filter(trainer):
                logger.warning(
                    "%s's model has no action filter, since none was shown to keep its score. If "
                    "the game closed first, run the same command with --resume to choose one.",
                    name,
                )
            if trainer.self_play and trainer.self_play.frozen:
                ratings = table({path: x.rating for path, x in trainer.self_play.frozen.items()})
                logger.info("Results against the frozen opponents of %s:\n%s", name, ratings)
        if is_saved:
            finish_deferred()
            for trainer in self._trainers.values():
                logger.info("%s", self._recommendation(trainer))

    def _recommendation(self, trainer: Trainer) -> str:
        scores, folder = trainer.scores, self._run.behavior(trainer.name)
        if not trainer.is_trained:
            return (
                f"{folder.final_model} is untrained, since the run ended before its first update. "
                "Give it more steps, or a smaller buffer_size."
            )
        line = f"The model to ship is {newest(folder.final_model)}"
        if scores.best and Status(self._run, keep=True).is_final_beaten(trainer.name):
            line = f"The model to ship is {newest(folder.best_model)}, from step {scores.best.step}"
        if (score := scores.shipped) is None:
            return f"{line}. It has no score, since no episode has been scored."
        source = "ELO" if scores.measure == "elo" else "in its last episodes of training"
        if not scores.verdict and scores.best:
            source += f", and no play-off has compared it with {folder.best_model.name}"
        if scores.verdict and scores.verdict.episodes:
            source = f"over {scores.verdict.episodes} episodes"
            if scores.verdict.cut_at is not None:
                source += f", which were cut short after {scores.verdict.cut_at:,} ticks"
        return f"{line}. It scores {score:.3f} {source}."
