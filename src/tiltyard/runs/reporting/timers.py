"""`timers.json`, in ML-Agents' format: where the time went, and each statistic's range."""

import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tiltyard.envs.unity.protocol.schema import COMMUNICATION_VERSION
from tiltyard.runs.files import write_json
from tiltyard.runs.reporting.statistics import StatValue
from tiltyard.runs.status import MLAGENTS_VERSION
from tiltyard.version import __version__


class Timers:
    def __init__(self) -> None:
        self._started_at = time.time()
        self._start = self._last = time.perf_counter()
        self.seconds: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)
        self._gauges: dict[str, dict[str, float]] = {}

    @property
    def elapsed(self) -> float:
        """Seconds up to the last `lap`."""
        return self._last - self._start

    def lap(self, stage: str) -> None:
        """Charge the time since the last lap to `stage`."""
        now = time.perf_counter()
        self.seconds[stage] += now - self._last
        self._counts[stage] += 1
        self._last = now

    def gauge(self, behavior: str, figures: Mapping[str, StatValue]) -> None:
        for tag, figure in figures.items():
            name = f"{behavior}.{tag}".replace("/", ".").replace(" ", "")
            for key, value in ((f"{name}.mean", figure.mean), (f"{name}.sum", figure.total)):
                old = self._gauges.get(key, {"min": value, "max": value, "count": 0})
                low, high = min(old["min"], value), max(old["max"], value)
                self._gauges[key] = {
                    "value": value,
                    "min": low,
                    "max": high,
                    "count": old["count"] + 1,
                }

    def save(self, path: Path) -> None:
        children = {
            stage: {"total": seconds, "count": self._counts[stage], "self": seconds}
            for stage, seconds in self.seconds.items()
        }
        root = {"name": "root", "gauges": self._gauges, "metadata": self._metadata()}
        write_json(
            path, root | {"total": self.elapsed, "count": 1, "self": 0.0, "children": children}
        )

    def _metadata(self) -> dict[str, Any]:
        return {
            "timer_format_version": "0.1.0",
            "start_time_seconds": str(int(self._started_at)),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
            "mlagents_version": MLAGENTS_VERSION,
            "mlagents_envs_version": MLAGENTS_VERSION,
            "communication_protocol_version": COMMUNICATION_VERSION,
            "pytorch_version": version("torch"),
            "numpy_version": version("numpy"),
            "tiltyard_version": __version__,
            "end_time_seconds": str(int(time.time())),
        }
