"""The one account of what a run wrote. All else in its folder is the user's, or an earlier run's.

The account is `training_status.json`, where Tiltyard enters a behavior or a checkpoint before it
writes the files. ML-Agents fills it in only as it exits. What a killed `mlagents-learn` wrote is
known by its event file, whose name says when it started.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tiltyard.config.files.reader import read_file
from tiltyard.errors import ConfigError
from tiltyard.runs.files import read
from tiltyard.runs.naming import file_name

LOGS, CONFIGURATION, STATUS = "run_logs", "configuration.yaml", "training_status.json"
EVENTS = "events.out.tfevents."


def read_status(path: Path) -> dict[str, dict[str, Any]]:
    """By behavior or parameter. Empty if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        entries = dict(json.loads(read(path)))
        return {name: entry for name, entry in entries.items() if isinstance(entry, dict)}
    return {}


def read_configuration(path: Path) -> dict[str, Any]:
    """As written, since it may be ML-Agents' or a later release's. Empty if missing or damaged."""
    with suppress(ConfigError):
        if isinstance(data := read_file(path)[0], dict):
            return data
    return {}


def is_behavior(entry: dict[str, Any]) -> bool:
    return bool(entry.keys() & {"is_trained", "checkpoints"})


def is_numbered(file: Path) -> bool:
    """Whether it is named as a checkpoint or a model of its folder's behavior."""
    return bool(
        re.fullmatch(rf"{re.escape(file.parent.name)}-([1-9][0-9]*|0)\.(pt|onnx)", file.name)
    )


class Record:
    """As it stands on the disk. Its methods take a subfolder of the run."""

    def __init__(self, run: Path) -> None:
        self._run, status = run, read_status(run / LOGS / STATUS)
        self._entries = {name: entry for name, entry in status.items() if is_behavior(entry)}
        times = [status.get("metadata", {}).get("saved_at")]
        times += [
            x.get("creation_time")
            for each in self._entries.values()
            for x in listed_checkpoints(each)
        ]
        self._time = max((each for each in times if isinstance(each, int | float)), default=0)

    def behaviors(self) -> list[Path]:
        # A folder with its own run_logs is another run.
        folders = [each for each in sorted(self._run.glob("*")) if each.is_dir()]
        folders = [each for each in folders if each.name != LOGS and not (each / LOGS).exists()]
        own = list(filter(self._has_behavior, folders))
        if self._entries or self._configured:
            return own
        # With no account, a bare checkpoint.pt is a copy only beside files that bear their name.
        return [x for x in folders if x in own or not (own and any(x.glob("*.pt")))]

    def name_of(self, folder: Path) -> str:
        names = (name for name in (*self._entries, *self._configured) if _is_in(name, folder))
        return next(names, folder.name)

    def steps(self, folder: Path) -> list[int]:
        """Those of the numbered checkpoints and models that are the run's, oldest first."""
        files, entry = _numbered(folder), self._entry(folder)
        starts = list(_mlagents_starts(folder))
        unrecorded = [start for start in starts if start > self._time]
        own = set()
        if unrecorded:
            own = {step for file, step in files.items() if _written(file) >= min(unrecorded)}
        if entry is None:
            return sorted(own or set(files.values()))
        # mlagents-learn --force deletes the event files, and leaves the checkpoints.
        if not (own and unrecorded == starts):
            listed = [each.get("steps") for each in listed_checkpoints(entry)]
            own |= {step for step in files.values() if step in listed}
        return sorted(own)

    def has_best(self, folder: Path) -> bool:
        return bool((self._entry(folder) or {}).get("best"))

    def _has_behavior(self, folder: Path) -> bool:
        if self._entry(folder) is not None:
            return True
        is_configured = any(_is_in(name, folder) for name in self._configured)
        if not self._entries or any(start > self._time for start in _mlagents_starts(folder)):
            return is_configured or bool(_numbered(folder))
        # The first release entered a behavior only at its first save.
        return is_configured and any(folder.glob(f"{EVENTS}*.tiltyard.*"))

    def _entry(self, folder: Path) -> dict[str, Any] | None:
        return next((x for name, x in self._entries.items() if _is_in(name, folder)), None)

    @cached_property
    def _configured(self) -> list[str]:
        """A config may also list behaviors that the game never had."""
        listed = read_configuration(self._run / CONFIGURATION).get("behaviors")
        return list(listed) if isinstance(listed, dict) else []


def _is_in(behavior: str, folder: Path) -> bool:
    """ML-Agents takes a name as it is."""
    return folder.name in (behavior, file_name(behavior))


def listed_checkpoints(entry: dict[str, Any]) -> list[dict[str, Any]]:
    listed = entry.get("checkpoints")
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _numbered(folder: Path) -> dict[Path, int]:
    return {x: int(x.stem.rpartition("-")[2]) for x in folder.glob("*") if is_numbered(x)}


def _mlagents_starts(folder: Path) -> Iterator[int]:
    for file in folder.glob(f"{EVENTS}*"):
        if match := re.match(r"([0-9]+)\.(?!tiltyard\.)", file.name.removeprefix(EVENTS)):
            yield int(match[1])


def _written(file: Path) -> float:
    with suppress(OSError):  # a trainer has just pruned it
        return file.stat().st_mtime
    return 0
