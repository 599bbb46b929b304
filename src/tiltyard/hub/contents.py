"""The files that are shared from a run. They are chosen by name, so all else stays private."""

import json
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tiltyard.config.files.reader import read_file
from tiltyard.config.files.writer import yaml_text
from tiltyard.config.redaction import redacted
from tiltyard.errors import ConfigError, RunError
from tiltyard.hub.local_paths import without_folders
from tiltyard.runs import files
from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import newest

# These describe one person's machines, or act on whichever run is trained next.
_PRIVATE_SECTIONS = ("experiment_settings", "search")
_PRIVATE_KEYS = {
    "env_settings": ("listen", "send_analytics"),
    "checkpoint_settings": ("results_dir", "export_path", "initialize_from", "wandb", "mlflow"),
}
_WEIGHTS = re.compile(r"([^/]+)/(checkpoint\.pt|\1-(\d+|best)\.(pt|onnx))")
_LOGS = re.compile(r"run_logs/.+|[^/]+/events\.out\.tfevents\..+")  # ML-Agents pushes them all


def read_shared_config(path: Path) -> dict[str, Any]:
    """Its settings are not checked, so that a run can be shared without its trainer's plug-ins."""
    data, _ = read_file(path)
    if not isinstance(data, dict):
        raise ConfigError(f"{path} holds no settings. Name the run's with --configfile-name.")
    return dict(_public(without_private_keys(data)))


def without_private_keys(config: dict[str, Any]) -> dict[str, Any]:
    data = {name: section for name, section in config.items() if name not in _PRIVATE_SECTIONS}
    for name, keys in _PRIVATE_KEYS.items():
        if isinstance(section := data.get(name), dict):
            data[name] = {key: value for key, value in section.items() if key not in keys}
    return data


def copy_shared_files(run: RunFolder, config: Path, target: RunFolder) -> None:
    """Copy the settings, models and checkpoints, laid out as ML-Agents lays out a repository."""
    for source in filter(Path.is_file, (run.configuration, config)):
        files.write(target.path / source.name, yaml_text(read_shared_config(source)))
    files.write_json(target.path / "config.json", read_shared_config(config))
    # It says which lessons the model reached. A run opens without it.
    with suppress(OSError, ValueError):
        files.write_json(target.status, _public(json.loads(files.read(run.status))))
    for behavior in run.behaviors():
        for source in behavior.weights():
            if source != behavior.spare:
                _copy_weights(newest(source), target.path / source.relative_to(run.path))


def files_of_a_run(names: Collection[str]) -> list[str]:
    """Those among a repository's files that a push put there, and not its owner by hand."""
    behaviors = {match[1] for name in names if (match := _WEIGHTS.fullmatch(name))}
    models = {f"{each}{suffix}.onnx" for each in behaviors for suffix in ("", "-best")}
    return [x for x in names if x in models or _WEIGHTS.fullmatch(x) or _LOGS.fullmatch(x)]


def _public(data: Any) -> Any:
    return without_folders(redacted(data))


def _copy_weights(source: Path, target: Path) -> None:
    saved = read_checkpoint(source) if source.suffix == ".pt" else None
    if isinstance(saved, Checkpoint):  # ML-Agents' own hold only tensors
        settings = saved.settings.model_validate(_public(saved.settings.model_dump()))
        shared = replace(saved, settings=settings, progress=_public(saved.progress))
        files.write(target, shared.to_bytes())
        return
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    except OSError as error:
        raise RunError(f"Cannot copy {source}: {error.strerror}. Nothing was uploaded.") from error
