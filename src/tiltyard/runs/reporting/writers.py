"""Statistics writers that other packages install."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from tiltyard.runs.reporting.statistics import StatValue

logger = logging.getLogger(__name__)


class Writers:
    """One that fails is dropped with a warning, since charts are not worth a run."""

    def __init__(self, settings: Callable[[], dict[str, Any]]) -> None:
        self._writers: dict[str, Any] = {}
        for entry in entry_points(group="tiltyard.stats_writers"):
            with self._guarding(entry.name):
                if (writer := entry.load()(settings())) is not None:
                    self._writers[entry.name] = writer

    def write(self, behavior: str, step: int, figures: Mapping[str, StatValue]) -> None:
        for name, writer in list(self._writers.items()):
            with self._guarding(name):
                writer.write(behavior, step, {tag: each.value for tag, each in figures.items()})

    def close(self) -> None:
        for name, writer in list(self._writers.items()):
            with self._guarding(name):
                if hasattr(writer, "close"):
                    writer.close()

    @contextmanager
    def _guarding(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the plug-in's own code raises
            self._writers.pop(name, None)
            logger.warning("The statistics writer %r failed, and is left out: %r", name, error)
            logger.debug("Its traceback:", exc_info=True)
