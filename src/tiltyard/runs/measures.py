"""What a run's score is a measure of."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.runs.folder import RunFolder
from tiltyard.runs.record import read_configuration

NAMES = {"reward": "reward", "group_reward": "group reward", "elo": "ELO"}


class Measure(NamedTuple):
    name: str = "reward"
    minimize: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.minimize else 1

    @property
    def is_rating(self) -> bool:
        """A rating holds only among the models of one run."""
        return self.name == NAMES["elo"]


def measure_of(run: RunFolder, behavior: str) -> Measure:
    with suppress(AttributeError, LookupError, TypeError):  # its settings are missing or damaged
        own = behavior_settings(run, behavior)
        objective = own.get("objective") or {}
        usual = "reward" if own.get("self_play") is None else "ELO"
        name = objective.get("stat") or NAMES.get(objective.get("measure", ""), usual)
        return Measure(str(name), bool(objective.get("minimize")))
    return Measure()


def behavior_settings(run: RunFolder, behavior: str) -> Any:
    config = configuration_of(run)
    return (config.get("behaviors") or {}).get(behavior) or config["default_settings"]


def configuration_of(run: RunFolder) -> dict[str, Any]:
    """Cached, since the live page asks about every run, every second."""
    with suppress(OSError):
        stat = run.configuration.stat()
        return _read(run.configuration, stat.st_ino, stat.st_mtime_ns)
    return {}


@lru_cache(maxsize=1024)
def _read(path: Path, *version: int) -> dict[str, Any]:
    return read_configuration(path)
