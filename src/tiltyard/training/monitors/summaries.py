"""What a run reports as it goes: summaries, charts and timings."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tiltyard.config.changes import Change, with_max_steps
from tiltyard.config.saved import as_saved
from tiltyard.config.sections.settings import Settings
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.reporting.events import EventFile
from tiltyard.runs.reporting.statistics import StatValue, outline, summary_line
from tiltyard.runs.reporting.timers import Timers
from tiltyard.runs.reporting.writers import Writers
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.monitors.early_points import EarlyPoints
from tiltyard.training.results import Callback, Summary
from tiltyard.training.start.changes import keep_if_changed
from tiltyard.training.trainer import Trainer, next_multiple

logger = logging.getLogger(__name__)


class StoppedByCallback(Exception):
    pass


@dataclass
class _Log:
    trainer: Trainer
    events: EventFile
    early: EarlyPoints
    last_summary: int  # or the step at which this session began
    # A play-off and a save come between the last tick and the last summary.
    last_tick: float = field(default_factory=time.time)
    unsent: list[tuple[int, dict[str, StatValue]]] = field(default_factory=list)  # to the plug-ins


class SummaryWriter:
    """It prints summaries at once, but holds a behavior's files back until `start_writing`."""

    def __init__(
        self,
        run: RunFolder,
        settings: Settings,
        curriculum: Curriculum,
        timers: Timers,
        callback: Callback | None = None,
    ) -> None:
        self.timers, self._callback = timers, callback
        self._run, self._settings, self._curriculum = run, settings, curriculum
        self._writes = not settings.checkpoint_settings.inference
        self._logs: dict[str, _Log] = {}
        self._plugins: Writers | None = None  # opened once the run's folder is its own

    def add_behavior(self, trainer: Trainer) -> None:
        name, settings, step = trainer.name, trainer.settings, trainer.step
        text = outline(settings.model_dump())
        level = logging.DEBUG if settings.hyperparameters.chooses_settings else logging.INFO
        logger.log(level, "Hyperparameters for behavior name %s: \n%s", name, text)
        events = EventFile(self._run.behavior(name).path, step)
        events.add_text(step, "Hyperparameters", text)
        early = EarlyPoints(trainer.stats.statistics, events, settings.summary_freq)
        self._logs[name] = _Log(trainer, events, early, step)

    def start_writing(self, trainer: Trainer) -> None:
        own = trainer.settings
        if self._settings.behavior(trainer.name).is_open("max_steps"):
            own = with_max_steps(own, None)  # or a time limit's endless budget would outlive it
        behaviors = self._settings.behaviors | {trainer.name: own}
        self._settings = self._settings.model_copy(update={"behaviors": behaviors})
        if self._plugins is None:
            keep_if_changed(self._run, self._settings)
        self.write_configuration()
        self._plugins = self._plugins or Writers(self._settings, self._run)
        self._logs[trainer.name].events.open()
        self._send(trainer.name)

    def see_change(self, change: Change) -> None:
        self._settings = change.applied_to(self._settings)

    def write_configuration(self) -> None:
        files.write(self._run.configuration, as_saved(self._settings).to_yaml())

    def write_if_due(self, active: Sequence[Trainer]) -> None:
        for trainer in active:
            log, interval = self._logs[trainer.name], trainer.settings.summary_freq
            log.last_tick = time.time()
            if trainer.step >= next_multiple(log.last_summary, interval):
                self._summarize(trainer, next_multiple(trainer.step, interval) - interval)
            elif self._writes and trainer.step >= log.early.next_step:
                log.early.write(trainer.step, log.last_tick)

    def close_writers(self, *, failed: bool) -> None:
        if self._plugins:
            self._plugins.close(failed=failed)

    def close(self, *, writes: bool) -> None:
        if writes:
            for log in self._logs.values():
                # The steps since the last summary, unless they only overshot the budget.
                if min(log.trainer.step, log.trainer.settings.max_steps) > log.last_summary:
                    self._record(log.trainer, log.trainer.step)
            self.timers.lap("saving")
            self.timers.save(self._run.timers)

    def _record(self, trainer: Trainer, step: int) -> dict[str, StatValue]:
        """Take the figures since the last summary, for the event file and the plug-ins."""
        log = self._logs[trainer.name]
        log.last_summary = step
        for name, lesson in self._curriculum.lessons.items():
            trainer.stats.statistics.set(f"Environment/Lesson Number/{name}", lesson)
        if not self._writes:
            return trainer.stats.take()
        log.early.write_before_summary(step, log.last_tick)
        log.events.add_figures(step, figures := trainer.stats.take(), log.last_tick)
        log.unsent.append((step, figures))
        self._send(trainer.name)
        return figures

    def _summarize(self, trainer: Trainer, step: int) -> None:
        statistics, figures = trainer.stats.statistics, self._record(trainer, step)
        training = self._writes and step <= trainer.settings.max_steps and not trainer.is_stopped
        logger.info("%s", summary_line(trainer.name, step, self.timers.elapsed, figures, training))
        statistics.set("Step", step)
        statistics.set("Is Training", float(training))
        self.timers.gauge(trainer.name, figures | statistics.take())
        if self._callback:
            values = {tag: each.value for tag, each in figures.items()}
            answer = self._callback(Summary(behavior=trainer.name, step=step, values=values))
            if answer is False or answer is np.False_:
                raise StoppedByCallback(f"The callback has stopped the run at step {step}.")

    def _send(self, name: str) -> None:
        unsent = self._logs[name].unsent
        while self._plugins and unsent:
            self._plugins.write(name, *unsent.pop(0))
