"""Runs read from their folders, and grouped with their other seeds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from tiltyard.config.files.reader import read_file
from tiltyard.config.files.source_lines import KeyPath
from tiltyard.errors import ConfigError, RunError
from tiltyard.reports.history import EVENT_FILES, History, Series, read_history
from tiltyard.reports.time_breakdown import TimeBreakdown, read_breakdown
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.naming import file_name

Settings = dict[KeyPath, Any]

# These say where a run happens and what it keeps, not what it learns. Each `*` is any one key.
_INCIDENTAL = [
    tuple(path.split("."))
    for section, keys in {
        "": "debug default_settings experiment_settings search torch_settings",
        "behaviors.*.": "checkpoint_interval even_checkpoints keep_checkpoints summary_freq",
        "behaviors.*.hyperparameters.": "buffer_device save_replay_buffer",
        "checkpoint_settings.": "checkpoint_every export_path force load_model results_dir resume "
        "resume_from resume_if_exists run_id time_limit timestamp train_model",
        "env_settings.": "base_port env_workers listen max_lifetime_restarts "
        "restarts_rate_limit_n restarts_rate_limit_period_s seed send_analytics timeout_wait",
        "environment_parameters.*.curriculum.*.value.sampler_parameters.": "seed",
    }.items()
    for path in (section + key for key in keys.split())
]


@dataclass(frozen=True)
class Run:
    name: str
    folder: Path
    settings: Settings
    """The settings that affect learning. Empty if configuration.yaml is missing or damaged."""
    behaviors: dict[str, History]
    timing: TimeBreakdown | None


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that differ only by chance."""

    runs: list[Run]

    @property
    def name(self) -> str:
        first, *others = (run.name for run in self.runs)
        stems = {re.sub(r"-[0-9]+$", "", name) for name in (first, *others)}
        if not others:
            return first
        return stems.pop() if len(stems) == 1 else f"{first} and {len(others)} more"

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    def histories(self, behavior: str) -> list[History]:
        return [run.behaviors[behavior] for run in self.runs if behavior in run.behaviors]

    def series(self, behavior: str, tag: str) -> list[Series]:
        return [each.series[tag] for each in self.histories(behavior) if tag in each.series]


def read_groups(folders: Sequence[Path]) -> list[Group]:
    groups: list[Group] = []
    for run in map(_read_run, folders, _names(folders)):
        if twin := next((g for g in groups if run.settings and g.settings == run.settings), None):
            twin.runs.append(run)
        else:
            groups.append(Group([run]))
    return groups


def _names(folders: Sequence[Path]) -> list[str]:
    """Each folder's name, with as much of its path as tells it from the others."""
    if len({folder.name for folder in folders}) == len(folders):
        return [folder.name for folder in folders]
    levels = zip(*(folder.parent.parts for folder in folders), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [Path(*folder.parts[shared:]).as_posix() for folder in folders]


def _read_run(path: Path, name: str) -> Run:
    folder = RunFolder(path)
    try:
        # As written, not validated: it may come from ML-Agents, or from a later release.
        settings = dict(_flatten(read_file(folder.configuration)[0]))
    except ConfigError:
        settings = {}
    listed = {str(keys[1]) for keys in settings if keys[0] == "behaviors" and len(keys) > 1}
    true_names = {file_name(each): each for each in listed}
    behaviors, is_ours = {}, False
    for behavior in folder.behaviors():
        files = list(behavior.path.glob(EVENT_FILES))
        is_ours |= any(".tiltyard." in file.name for file in files)
        try:
            history = read_history(files)
        except OSError as error:
            raise RunError(
                f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
            ) from error
        if history.series:
            behaviors[true_names.get(behavior.path.name, behavior.path.name)] = history
    if settings:  # two trainers are not two seeds
        settings = {("trained by",): "Tiltyard" if is_ours else "ML-Agents"} | settings
    return Run(name, path, settings, behaviors, read_breakdown(folder.timers))


def _flatten(data: Any, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if data is None or any(_matches(keys, pattern) for pattern in _INCIDENTAL):
        return
    children: Iterable[tuple[str | int, Any]] = ()
    if isinstance(data, dict):
        children = data.items()
    elif isinstance(data, list) and any(isinstance(item, dict) for item in data):
        children = enumerate(data)
    elif keys:
        yield keys, data
    for key, child in children:
        yield from _flatten(child, (*keys, key))


def _matches(keys: KeyPath, pattern: tuple[str, ...]) -> bool:
    return len(keys) == len(pattern) and all(
        wanted in ("*", key) for key, wanted in zip(keys, pattern, strict=True)
    )
