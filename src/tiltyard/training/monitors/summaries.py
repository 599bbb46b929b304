"""What a run reports as it goes: summaries, charts and timings."""

import logging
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
from tiltyard.training.results import Callback, Summary
from tiltyard.training.start.changes import keep_if_changed
from tiltyard.training.trainer import Trainer, next_multiple

logger = logging.getLogger(__name__)


class StoppedByCallback(Exception):
    pass


@dataclass
class _Log:
    events: EventFile
    next_summary: int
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
        self._logs[name] = _Log(events, next_multiple(step, settings.summary_freq))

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
            if trainer.step >= log.next_summary:
                log.next_summary = next_multiple(trainer.step, interval)
                self._summarize(trainer, log.next_summary - interval)

    def close_writers(self, *, failed: bool) -> None:
        if self._plugins:
            self._plugins.close(failed=failed)

    def close(self, *, writes: bool) -> None:
        if writes:
            self.timers.lap("saving")
            self.timers.save(self._run.timers)

    def _summarize(self, trainer: Trainer, step: int) -> None:
        statistics = trainer.stats.statistics
        for name, lesson in self._curriculum.lessons.items():
            statistics.set(f"Environment/Lesson Number/{name}", lesson)
        figures = trainer.stats.take()
        training = self._writes and step <= trainer.settings.max_steps and not trainer.is_stopped
        logger.info("%s", summary_line(trainer.name, step, self.timers.elapsed, figures, training))
        if self._writes:
            self._logs[trainer.name].events.add_figures(step, figures)
            self._logs[trainer.name].unsent.append((step, figures))
            self._send(trainer.name)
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
