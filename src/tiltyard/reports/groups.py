"""Runs read from their folders, and grouped with their other seeds."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.errors import RunError
from tiltyard.reports.candidates import Candidate, candidates_of
from tiltyard.reports.history import EVENT_FILES, History, Series, read_history
from tiltyard.reports.time_breakdown import TimeBreakdown, read_breakdown
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.last_state import last_state
from tiltyard.runs.measures import configuration_of
from tiltyard.runs.naming import file_name
from tiltyard.runs.steering.state import State, read_state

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
        "env_settings.": "base_port collectors env_workers listen max_lifetime_restarts "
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
    state: State
    candidates: dict[str, Candidate]


@dataclass(frozen=True, eq=False)
class Group:
    """One run, or the seeds of one --num-runs or of one trial, which differ only by chance."""

    name: str
    runs: list[Run]

    @property
    def is_training(self) -> bool:
        return any(run.state.state == "running" for run in self.runs)

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    def histories(self, behavior: str) -> list[History]:
        return [run.behaviors[behavior] for run in self.runs if behavior in run.behaviors]

    def series(self, behavior: str, tag: str) -> list[Series]:
        return [each.series[tag] for each in self.histories(behavior) if tag in each.series]


def read_groups(folders: Sequence[Path], trials: Mapping[Path, Path] = {}) -> list[Group]:
    """`trials` has the trial of each run of a search.

    Equal settings alone do not make seeds, since the game may have been edited between two runs.
    """
    families: dict[Path, list[Run]] = {}
    alone = []
    for run in (runs := list(map(_read_run, folders, _names(folders)))):
        stem = trials.get(run.folder) or _stem(run.folder)
        family = families.setdefault(stem, []) if stem and run.settings else None
        if family is not None and (not family or family[0].settings == run.settings):
            family.append(run)
        else:
            alone.append(Group(run.name, [run]))
    groups = [Group(_family_name(stem, own), own) for stem, own in families.items()]
    places = {run.folder: place for place, run in enumerate(runs)}
    return sorted(groups + alone, key=lambda group: places[group.runs[0].folder])


def _stem(folder: Path) -> Path | None:
    """What was given as --run-id, if --num-runs made this run."""
    if not (match := re.fullmatch("(.+)-[0-9]+", folder.name)):
        return None
    ids = []
    if state := read_state(RunFolder(folder.with_name(f"{match[1]}-0")).seeds):
        ids = state.runs
    else:
        with suppress(OSError, ValueError, LookupError, TypeError):
            summary = json.loads(folder.with_name(f"{match[1]}_runs.json").read_bytes())
            ids = [str(each["run_id"]) for each in summary["runs"]]
    is_listed = folder.name in (PureWindowsPath(each).name for each in ids)  # either kind of slash
    return folder.with_name(match[1]) if is_listed else None


def _family_name(stem: Path, runs: Sequence[Run]) -> str:
    first = runs[0]
    return first.name.removesuffix(first.folder.name) + stem.name if runs[1:] else first.name


def _names(folders: Sequence[Path]) -> list[str]:
    """Each folder's name, with as much of its path as tells it from the others."""
    if len({folder.name for folder in folders}) == len(folders):
        return [folder.name for folder in folders]
    levels = zip(*(folder.parent.parts for folder in folders), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [Path(*folder.parts[shared:]).as_posix() for folder in folders]


def _read_run(path: Path, name: str) -> Run:
    folder = RunFolder(path)
    settings = dict(_flatten(configuration_of(folder)))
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
    if settings:
        settings = {("trained by",): "Tiltyard" if is_ours else "ML-Agents"} | settings
    state, timing = last_state(folder), read_breakdown(folder.timers)
    return Run(name, path, settings, behaviors, timing, state, candidates_of(name, folder, state))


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
