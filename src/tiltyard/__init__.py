"""Tiltyard: a fast reinforcement-learning trainer for games and simulations.

The names in `__all__`, here and in `tiltyard.wrappers` and `tiltyard.plugins`, are the public API.
Everything else may change between releases.
"""

from importlib import import_module

from tiltyard.errors import ConfigError, GameError, RunError, TiltyardError
from tiltyard.system.telemetry import disable_telemetry
from tiltyard.version import __version__

disable_telemetry()  # here, since every command and every worker imports this before any library

TYPE_CHECKING = False  # importing `typing` would lengthen the time in which Ctrl-C is not handled
if TYPE_CHECKING:
    from typing import Any

    from tiltyard.config.loading import check
    from tiltyard.diagnosis.findings import Finding
    from tiltyard.envs.unity.side_channels import (
        FloatPropertiesChannel,
        IncomingMessage,
        OutgoingMessage,
        RawBytesChannel,
        SideChannel,
    )
    from tiltyard.experiments.ranking import SearchResult
    from tiltyard.experiments.search import search
    from tiltyard.experiments.seeds import ManyResult, train_many
    from tiltyard.live.status import status
    from tiltyard.live.steering import change, save, stop
    from tiltyard.live.watching import watch
    from tiltyard.models.difficulty import Level, export_levels
    from tiltyard.models.exporting import export
    from tiltyard.models.inspection import inspect
    from tiltyard.models.shrinking import shrink
    from tiltyard.playback.evaluation import evaluate
    from tiltyard.playback.matches.results import MatchResult
    from tiltyard.playback.matches.tournament import match
    from tiltyard.playback.recording import record
    from tiltyard.playback.scores import Evaluation, Score
    from tiltyard.reports.analytics import analytics
    from tiltyard.reports.demo import demo
    from tiltyard.reports.diagnosis import diagnose
    from tiltyard.reports.page import report
    from tiltyard.runs.mlagents.upgrading import upgrade_config
    from tiltyard.training.launch import train
    from tiltyard.training.results import BehaviorResult, RunResult, Summary

__all__ = [
    "BehaviorResult",
    "ConfigError",
    "Evaluation",
    "Finding",
    "FloatPropertiesChannel",
    "GameError",
    "IncomingMessage",
    "Level",
    "ManyResult",
    "MatchResult",
    "OutgoingMessage",
    "RawBytesChannel",
    "RunError",
    "RunResult",
    "Score",
    "SearchResult",
    "SideChannel",
    "Summary",
    "TiltyardError",
    "__version__",
    "analytics",
    "change",
    "check",
    "demo",
    "diagnose",
    "evaluate",
    "export",
    "export_levels",
    "inspect",
    "match",
    "record",
    "report",
    "save",
    "search",
    "shrink",
    "status",
    "stop",
    "train",
    "train_many",
    "upgrade_config",
    "watch",
]

# Loaded on first use, so that `--help` and players start at once.
_HOMES = {
    "config.loading": ["check"],
    "envs.unity.side_channels": [
        "FloatPropertiesChannel",
        "IncomingMessage",
        "OutgoingMessage",
        "RawBytesChannel",
        "SideChannel",
    ],
    "experiments.ranking": ["SearchResult"],
    "experiments.search": ["search"],
    "experiments.seeds": ["ManyResult", "train_many"],
    "reports.demo": ["demo"],
    "reports.diagnosis": ["diagnose"],
    "diagnosis.findings": ["Finding"],
    "models.inspection": ["inspect"],
    "training.launch": ["train"],
    "playback.recording": ["record"],
    "training.results": ["BehaviorResult", "RunResult", "Summary"],
    "runs.mlagents.upgrading": ["upgrade_config"],
    "reports.page": ["report"],
    "models.exporting": ["export"],
    "reports.analytics": ["analytics"],
    "playback.evaluation": ["evaluate"],
    "playback.scores": ["Evaluation", "Score"],
    "live.status": ["status"],
    "live.steering": ["change", "save", "stop"],
    "live.watching": ["watch"],
    "playback.matches.tournament": ["match"],
    "playback.matches.results": ["MatchResult"],
    "models.difficulty": ["Level", "export_levels"],
    "models.shrinking": ["shrink"],
}


def __getattr__(name: str) -> "Any":
    from tiltyard.system.runtime import explaining_dll_errors

    for module, names in _HOMES.items():
        if name in names:
            with explaining_dll_errors():
                return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
