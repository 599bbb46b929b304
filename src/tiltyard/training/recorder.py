"""What a run reports as it goes: summaries, charts and timings."""

import logging
from dataclasses import dataclass

from tiltyard.config.settings import Settings
from tiltyard.runs import files
from tiltyard.runs.events import EventFile
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.statistics import outline, summary_line
from tiltyard.runs.timers import Timers
from tiltyard.runs.writers import Writers
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.trainer import Trainer, next_multiple

logger = logging.getLogger(__name__)


@dataclass
class _Book:
    events: EventFile | None
    next_summary: int


class Recorder:
    """In inference it prints summaries, and leaves the run's folder as it is."""

    def __init__(self, run: RunFolder, settings: Settings, curriculum: Curriculum) -> None:
        self.timers = Timers()
        self._run, self._settings, self._curriculum = run, settings, curriculum
        self._writes = not settings.checkpoint_settings.inference
        self._books: dict[str, _Book] = {}
        self._plugins: Writers | None = None  # opened once the run's folder is its own

    def enrol(self, trainer: Trainer) -> None:
        name, settings, step = trainer.name, trainer.settings, trainer.step
        text = outline(settings.model_dump())
        logger.info("Hyperparameters for behavior name %s: \n%s", name, text)
        events = None
        if self._writes:
            behaviors = self._settings.behaviors | {name: settings}
            self._settings = self._settings.model_copy(update={"behaviors": behaviors})
            files.write(self._run.configuration, self._settings.to_yaml())
            self._plugins = self._plugins or Writers(self._settings.to_dict)
            events = EventFile(self._run.behavior(name).path, step)
            events.add_text(step, "Hyperparameters", text)
        self._books[name] = _Book(events, next_multiple(step, settings.summary_freq))

    def keep_up(self, trainer: Trainer) -> None:
        """Write the summary, if its step has come."""
        book, interval = self._books[trainer.name], trainer.settings.summary_freq
        if trainer.step >= book.next_summary:
            book.next_summary = next_multiple(trainer.step, interval)
            self._summarize(trainer, book.next_summary - interval)

    def close(self) -> None:
        if self._plugins:
            self._plugins.close()
        if self._writes and self._books:
            self.timers.lap("saving")
            self.timers.save(self._run.timers)

    def _summarize(self, trainer: Trainer, step: int) -> None:
        statistics = trainer.scoreboard.statistics
        for name, lesson in self._curriculum.lessons.items():
            statistics.set(f"Environment/Lesson Number/{name}", lesson)
        figures = trainer.scoreboard.take()
        training = self._writes and step <= trainer.settings.max_steps and not trainer.is_stopped
        logger.info("%s", summary_line(trainer.name, step, self.timers.elapsed, figures, training))
        if events := self._books[trainer.name].events:
            events.add_figures(step, figures)
        if self._plugins:
            self._plugins.write(trainer.name, step, figures)
        statistics.set("Step", step)
        statistics.set("Is Training", float(training))
        self.timers.gauge(trainer.name, figures | statistics.take())
