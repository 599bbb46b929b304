"""Keeping an executor's slots filled with a plan's jobs."""

import logging
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Protocol

from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError
from tiltyard.experiments.display import ProgressDisplay
from tiltyard.experiments.jobs import Executor, Job, JobResult, Logged, Progress
from tiltyard.experiments.local import LocalExecutor
from tiltyard.experiments.worker import SAVE_SECONDS
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.training.interrupts import Interrupts

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_MOST_RETRIES = 2  # of a lost job: one that crashes its process will do so again


class Plan(Protocol):
    """Which runs an experiment needs."""

    @property
    def jobs_left(self) -> int:
        """The number of jobs that have not ended, including those that are running."""

    def next_job(self) -> Job | None:
        """The next job to start, or None if there is none for now."""

    def should_continue(self, progress: Progress) -> bool: ...

    def job_ended(self, result: JobResult, seconds: float) -> None:
        """Record a job's final result. Not called for a job that the user interrupted."""


@dataclass
class _Attempt:
    job: Job
    slot: int
    started: float = 0.0  # at its first event, since it may wait for room on a cluster
    has_begun: bool = False
    is_pruned: bool = False


class Supervisor:
    def __init__(self, plan: Plan, executor: Executor, display: ProgressDisplay) -> None:
        self._plan, self._executor, self._display = plan, executor, display
        self._running: dict[str, _Attempt] = {}
        self._losses: Counter[str] = Counter()
        self._is_stopping = False

    def run(self, interrupts: Interrupts, endpoint: Endpoint) -> bool:
        """Run the plan's jobs. Returns False if the user interrupted them."""
        names: list[str] = []
        with interrupts.installed(), closing(self._executor):
            while not interrupts.is_requested:
                self._fill_slots()
                names = [*names, *(name for name in self._running if name not in names)]
                left = self._plan.jobs_left
                seconds = self._display.seconds_left(left)
                endpoint.update(runs=names, runs_left=left, seconds_left=seconds)
                if not self._running:
                    endpoint.update(state="finished")
                    return True
                self._take_event()
            logger.info("Stopping. Please wait for the runs to be saved.")
            self._is_stopping = True
            for attempt in self._running.values():
                self._executor.stop(attempt.slot)
            deadline = time.monotonic() + SAVE_SECONDS
            while self._running and time.monotonic() < deadline:
                self._take_event()
        return False

    def _fill_slots(self) -> None:
        busy = {attempt.slot for attempt in self._running.values()}
        for slot in range(self._executor.slots):
            if slot not in busy:
                if (job := self._plan.next_job()) is None:
                    return
                job = _with_slot_ports(job, slot)
                self._running[job.name] = _Attempt(job, slot)
                self._executor.start(job, slot)

    def _take_event(self) -> None:
        event = self._executor.poll(_POLL_SECONDS)
        if event and (attempt := self._running.get(event.job)):
            attempt.started = attempt.started or time.monotonic()
        if isinstance(event, Logged):
            self._display.log(event)
        elif isinstance(event, Progress):
            attempt = self._running[event.job]
            attempt.has_begun |= event.has_begun  # a retry has made no update at first
            self._display.advance(event)
            if not (attempt.is_pruned or self._plan.should_continue(event)):
                attempt.is_pruned = True
                self._executor.stop(attempt.slot)
        elif event:
            self._end(self._running[event.job], event)
        self._display.draw(self._plan.jobs_left)

    def _end(self, attempt: _Attempt, result: JobResult) -> None:
        name = result.job
        if attempt.is_pruned and result.state != "finished":
            result = replace(result, state="stopped")
        elif result.state == "stopped" and not result.was_asked:
            result = JobResult(name, "failed", error="Its game was closed, or it was told to stop.")
        elif result.state == "lost" and self._losses[name] < _MOST_RETRIES:
            self._losses[name] += 1
            if not self._is_stopping:
                plan = "carries on from its checkpoint" if attempt.has_begun else "starts again"
                logger.warning("%s: %s It %s.", name, result.error, plan)
                job = attempt.job.for_retry(has_begun=attempt.has_begun)
                self._executor.start(job, attempt.slot)
                return
        del self._running[name]
        if not self._is_stopping or result.state in ("finished", "stopped"):
            self._plan.job_ended(result, time.monotonic() - attempt.started)
        self._display.remove(name, self._plan.jobs_left)


def open_executor(settings: Settings, usual_slots: int) -> Executor:
    """Choose Ray or local processes. `usual_slots` is the default for --jobs."""
    if settings.experiment_settings.ray is not None:
        from tiltyard.experiments.remote.executor import RayExecutor  # Ray is an extra

        return RayExecutor(settings, usual_slots)
    executor: Executor = LocalExecutor(settings.experiment_settings, usual_slots)
    if executor.slots > 1 and settings.env_settings.env_path is None:
        raise ConfigError(
            "There is only one Editor, and it cannot serve several runs at once. Name a build "
            "with --env."
        )
    return executor


def _with_slot_ports(job: Job, slot: int) -> Job:
    env = job.settings["env_settings"]
    if env.get("base_port") is None:
        return job
    return job.changed("env_settings", base_port=env["base_port"] + slot * env["num_envs"])
