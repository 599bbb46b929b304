"""What a team's runs have trained, counted from their analytics events."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tiltyard.errors import RunError
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.reporting.analytics import (
    BehaviorInitialized,
    EnvironmentInitialized,
    Event,
    Feature,
    PolicyInitialized,
    RewardSignal,
    read_events,
)
from tiltyard.system.paths import is_link, require_short

logger = logging.getLogger(__name__)

_TOPICS = (
    *("trainers", "reward_signals", "features", "sensors", "actions"),
    *("tiltyard_versions", "python_versions", "torch_versions", "devices", "platforms"),
)


def analytics(results_dir: str | os.PathLike[str]) -> dict[str, Any]:
    """Summarise the runs in a folder, at any depth, as `tiltyard analytics --json` does.

    Beside the totals, each topic maps its values to the number of runs that used them, commonest
    first: `summary["trainers"]` might be `{"ppo": 5, "sac": 1}`.
    """
    root = Path(results_dir)
    if not os.path.isdir(root):  # noqa: PTH112  # which, unlike Path's, never raises
        require_short(root)
        raise RunError(f"There is no folder {root}. Give the one that holds runs, such as results.")
    totals = dict.fromkeys(("runs", "sessions", "runs_without_analytics"), 0)
    topics: dict[str, Counter[str]] = {topic: Counter() for topic in _TOPICS}
    for run in _runs(root):
        events = _events(run)
        totals["runs" if events else "runs_without_analytics"] += 1
        totals["sessions"] += len({event.training_session_guid for event in events})
        for topic, value in sorted({fact for event in events for fact in _facts(event)}):
            topics[topic][value] += 1
    return totals | {topic: dict(counts.most_common()) for topic, counts in topics.items()}


def _runs(root: Path) -> Iterator[RunFolder]:
    for folder, children, _ in os.walk(root):
        run = RunFolder(Path(folder))
        if run.logs.name in children and run.results():
            yield run
        children[:] = sorted(name for name in children if not is_link(run.path / name))


def _events(run: RunFolder) -> list[Event]:
    """Read a run's events. Damage is only a warning, so the other runs are still summarised."""
    try:
        lines = list(read_events(run.analytics))
    except RunError as error:
        logger.warning("%s", error)
        return []
    if skipped := lines.count(None):
        logger.warning("Skipping %d unreadable line(s) of %s.", skipped, run.analytics)
    return [event for event in lines if event]


def _facts(event: Event) -> Iterator[tuple[str, str]]:
    match event:
        case EnvironmentInitialized():
            yield "tiltyard_versions", event.mlagents_version
            yield "python_versions", event.trainer_python_version
            yield "torch_versions", event.torch_version
            yield "devices", event.torch_device_type
            yield "platforms", event.platform
        case BehaviorInitialized():
            yield "trainers", event.trainer_type
            for signal in RewardSignal:
                if event.reward_signal_flags & signal.value:
                    yield "reward_signals", str(signal.name).lower()
            for feature in Feature:
                if event.training_feature_flags & feature.value:
                    yield "features", str(feature.name).lower()
        case PolicyInitialized():
            for sensor in event.observation_specs:
                shape = [dimension.size for dimension in sensor.dimension_infos]
                png = " PNG" if sensor.compression_type == "PNG" else ""
                yield "sensors", f"{sensor.sensor_name} {shape}{png}".lstrip()
            actions = event.action_spec
            match actions.num_continuous_actions > 0, actions.num_discrete_actions > 0:
                case True, True:
                    yield "actions", "hybrid"
                case True, False:
                    yield "actions", "continuous"
                case False, True:
                    yield "actions", "discrete"
