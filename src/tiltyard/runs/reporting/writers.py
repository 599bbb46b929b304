"""Statistics writers: those of experiment trackers, and those that other packages install."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from tiltyard.config.sections.settings import Settings
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.reporting.statistics import StatValue
from tiltyard.runs.reporting.trackers import MlflowWriter, WandbWriter, chosen_trackers

logger = logging.getLogger(__name__)


class Writers:
    """One that fails is dropped with a warning, since charts are not worth a run."""

    def __init__(self, settings: Settings, run: RunFolder) -> None:
        self._writers: dict[str, Any] = {}
        for name, make in chosen_trackers(settings, run).items():
            with self._guarding(name):
                self._writers[name] = make(settings.to_dict())
        for entry in entry_points(group="tiltyard.stats_writers"):
            with self._guarding(entry.name):
                if (writer := entry.load()(settings.to_dict())) is not None:
                    self._writers[entry.name] = writer

    def write(self, behavior: str, step: int, figures: Mapping[str, StatValue]) -> None:
        for name, writer in list(self._writers.items()):
            with self._guarding(name):
                writer.write(behavior, step, {tag: each.value for tag, each in figures.items()})

    def close(self, *, failed: bool) -> None:
        for name, writer in list(self._writers.items()):
            with self._guarding(name):
                if isinstance(writer, WandbWriter | MlflowWriter):
                    writer.close(failed=failed)
                elif hasattr(writer, "close"):
                    writer.close()

    @contextmanager
    def _guarding(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the plug-in's own code raises
            self._writers.pop(name, None)
            logger.warning("The statistics writer %r failed, and is left out: %r", name, error)
            logger.debug("Its traceback:", exc_info=True)
