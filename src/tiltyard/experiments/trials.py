"""Which run a search needs next: first its trials, then its finalists on fresh seeds."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tiltyard.errors import ConfigError, RunError
from tiltyard.experiments.jobs import Job, JobResult, Progress, seed_stride
from tiltyard.experiments.ranking import finalists, rerun_names, write_ranking
from tiltyard.experiments.space import Space
from tiltyard.experiments.study import RunRecord, State, Study, Trial
from tiltyard.experiments.wording import as_score, listed
from tiltyard.training.results import MILESTONES
from tiltyard.training.start.filling_in import run_folder, timestamp

logger = logging.getLogger(__name__)

_SCORED = ("complete", "pruned")
_RANKING_SECONDS = 5
_FIRST_FRESH_SEED = 100_000  # counted in runs, and beyond any trial's
_MOST_FAILURES_AT_FIRST = 3  # before any success, these mean a fault that all trials share


class Trials:
    """A search's `Plan`. Its state is all in the study, so it can continue after a kill.

    `todo` has the indices of the trials to make.
    """

    def __init__(self, space: Space, study: Study, todo: range, folder: Path) -> None:
        self._space, self._study, self._todo, self._folder = space, study, todo, folder
        self._search, self._start = space.search, space.base.checkpoint_settings
        self._is_grid = self._search.method == "grid"
        has_lessons = any(len(p.curriculum) > 1 for p in space.base.environment_parameters.values())
        # A trial that reaches a harder lesson first would look worse for it.
        self._prunes = not (self._is_grid or has_lessons)
        if self._search.prune is not None:
            self._prunes = self._search.prune

        # A failed trial gets another go, since its cause may have been put right.
        self._latest = {each.index: each for each in study.trials() if each.index is not None}
        over = {index for index, each in self._latest.items() if each.state in _SCORED}
        self._indices = (index for index in todo if index not in over)
        self._trials_left = len(todo) - sum(index in todo for index in over)
        self._running: dict[str, Trial | None] = {}  # None for a rerun
        self._reruns: list[Job] | None = None  # those yet to start, once the trials are over
        self._failures, self._next_ranking = 0, 0.0
        self._has_success = bool(over)

    @property
    def jobs_left(self) -> int:
        if self._reruns is not None:
            return len(self._reruns) + len(self._running)
        count = min(self._search.finalists, self._todo.stop)
        return self._trials_left + (count > 1) * count * self._search.reruns

    def next_job(self) -> Job | None:
        for index in self._indices:
            if job := self._trial_job(index):
                return job
        if self._trials_left:
            return None
        if self._reruns is None:
            self._reruns = self._rerun_jobs()
        if not self._reruns:
            return None
        self._running[self._reruns[0].name] = None
        return self._reruns.pop(0)

    def should_continue(self, progress: Progress) -> bool:
        if progress.has_begun and not (record := self._study.record(progress.job)).has_begun:
            self._study.set_record(progress.job, replace(record, has_begun=True))
        trial, milestone = self._running[progress.job], int(progress.share * MILESTONES)
        if trial is None or progress.score is None:
            return True
        should_prune = self._study.should_prune(trial, milestone, progress.score)
        return not (should_prune and self._prunes and milestone < MILESTONES)

    def job_ended(self, result: JobResult, seconds: float) -> None:
        name, error = result.job, result.error
        if result.state == "finished" and result.score is None:
            error = (
                "It has no score. Raise max_steps so that episodes end, or check that the game "
                "reports what the objective measures."
            )
        state: State = "failed" if error else "pruned" if result.state == "stopped" else "complete"
        has_begun = self._study.record(name).has_begun
        self._study.set_record(
            name, RunRecord(has_begun, seconds, result.score, error, result.models)
        )
        values = ""
        if trial := self._running.pop(name):
            self._study.end(trial, state, result.score)
            self._trials_left -= 1
            values = f" ({listed(self._space.applied(trial.point))})"
        if time.monotonic() >= self._next_ranking:  # for reports made meanwhile
            self._next_ranking = time.monotonic() + _RANKING_SECONDS
            with suppress(RunError):  # it is written again at the end
                write_ranking(self._space, self._study, self._folder)
        if error is None:
            self._has_success = True
            logger.info(
                "%s%s is %s, with a score of %s.", name, values, state, as_score(result.score)
            )
            return
        logger.warning("%s%s failed: %s", name, values, error)
        self._failures += 1
        if self._failures >= _MOST_FAILURES_AT_FIRST and not self._has_success:
            raise RunError(
                f"The first {self._failures} trials all failed, for the reasons above. Put that "
                "right, and run the same command again."
            )

    def _trial_job(self, index: int) -> Job | None:
        trial = self._latest.get(index)
        if trial is None:
            guided = index - self._todo.start >= self._search.random_trials
            guided &= self._search.method == "bayesian"
            point = (
                self._space.grid_point(index)
                if self._is_grid
                else self._study.draw(guided=guided, seed=self._study.note("seed"))
            )
            name = f"{self._start.run_id}_{index:02}{timestamp() if self._start.timestamp else ''}"
            self._require_free(name)
            trial = self._study.add(name, index, point)
        elif trial.state == "failed":
            trial = self._study.add(trial.name, index, trial.point)
        self._running[trial.name] = trial
        try:
            return self._job(trial, trial.name, index)
        except ConfigError as error:  # values that are each valid, but not together
            self.job_ended(JobResult(trial.name, "failed", error=str(error)), 0.0)
            return None

    def _rerun_jobs(self) -> list[Job]:
        """The finalists' reruns. All get the same seeds, which makes their comparison fairer."""
        jobs = []
        for trial in finalists(self._study, self._search):
            for count, name in enumerate(rerun_names(trial, self._search)):
                if (record := self._study.record(name)).score is None:
                    self._require_free(name)
                    self._study.set_record(name, record)  # which makes its folder the search's
                    jobs.append(self._job(trial, name, _FIRST_FRESH_SEED + count))
        if jobs:
            logger.info("Running the best trials again, on fresh seeds.")
        return jobs

    def _job(self, trial: Trial, name: str, seed_index: int) -> Job:
        settings = self._space.settings(trial.point).replacing(
            "checkpoint_settings", resume=False, resume_if_exists=False, resume_from=None
        )
        seed = self._study.note("seed") + seed_index * seed_stride(settings)
        job = Job.of(settings, name, seed, self._search.behavior)
        return job.for_retry(has_begun=self._study.record(name).has_begun)

    def _require_free(self, name: str) -> None:
        folder = run_folder(self._space.base.replacing("checkpoint_settings", run_id=name))
        if folder.results() and not (self._start.force or name in self._study.names):
            raise RunError(
                f"{folder.path} already holds a run that is no part of this search. Choose "
                "another --run-id, add --timestamp, or overwrite it with --force."
            )
