"""A run's configuration.yaml: what is left out of it, and reading it back to resume."""

import logging
import os
from pathlib import Path
from typing import Any

from tiltyard.config.files.source_lines import SourceLines
from tiltyard.config.files.values import is_null
from tiltyard.config.flags import spelling
from tiltyard.config.game_names import is_unity
from tiltyard.config.sections.auto import AUTO, BY_THE_CLOCK
from tiltyard.config.sections.behavior import chooses_settings
from tiltyard.config.sections.settings import CheckpointSettings, Settings

logger = logging.getLogger(__name__)

FILE_NAME = "configuration.yaml"

# These apply to one start only. In a saved file they would act on whichever run is trained next.
_ONE_START = ("force", "resume", "resume_from", "resume_if_exists", "lesson")
# A trainer writes all of these, even when they are empty, and a person does not.
_SAVED_SECTIONS = {
    *("default_settings", "behaviors", "env_settings", "engine_settings"),
    *("environment_parameters", "checkpoint_settings", "torch_settings", "debug"),
}


def as_saved(settings: Settings) -> Settings:
    fields = CheckpointSettings.model_fields
    return settings.replacing("checkpoint_settings", **{k: fields[k].default for k in _ONE_START})


def is_saved(data: dict[str, Any]) -> bool:
    """Whether a trainer wrote this config."""
    return data.keys() >= _SAVED_SECTIONS


def drop_one_start_keys(data: dict[str, Any], sources: SourceLines, flags: dict[str, Any]) -> None:
    """Ignore the `_ONE_START` keys that ML-Agents, or Tiltyard's first release, saved with a run.

    A saved `resume` still counts for the file's own run, which it can only continue.
    """
    if not (sources.file and is_saved(data)):
        return
    start = _section(data, "checkpoint_settings")
    is_own_run = "run_id" not in flags or str(flags["run_id"]) == str(start.get("run_id"))
    for key in _ONE_START:
        if start.get(key) is False or is_null(start.get(key)) or (key == "resume" and is_own_run):
            continue
        del start[key]
        if key not in flags:
            where = sources.where(("checkpoint_settings", key))
            message = "%s: %s was saved with an earlier run, so it is ignored. Type %s to use it."
            logger.warning(message, where, key, spelling(key))


def reopen_budgets(data: dict[str, Any]) -> None:
    """The first release saved a time limit's endless budget as if the user had asked for it."""
    if is_saved(data) and not is_null(_section(data, "checkpoint_settings").get("time_limit")):
        for behavior in filter(chooses_settings, _section(data, "behaviors").values()):
            if behavior.get("max_steps") == BY_THE_CLOCK:
                behavior["max_steps"] = AUTO


def file_to_resume(flags: dict[str, Any]) -> Path | None:
    """The configuration of the run that `flags` resume, or of the first of several runs."""
    if not (flags.get("resume") or flags.get("resume_if_exists") or "resume_from" in flags):
        return None
    start = CheckpointSettings()
    results = Path(str(flags.get("results_dir", start.results_dir)))
    run_id = flags.get("run_id", start.run_id)
    name = f"{run_id}-0" if str(flags.get("num_runs", 1)) != "1" else str(run_id)
    path = results / name / FILE_NAME
    return path if os.path.isfile(path) else None  # noqa: PTH113 (pathlib's raises if overlong)


def prepare_to_resume(data: dict[str, Any], flags: dict[str, Any]) -> None:
    """Take out of a saved configuration what `flags` must decide anew."""
    start, env = (_section(data, name) for name in ("checkpoint_settings", "env_settings"))
    # The folder may have been moved or renamed, and its source is found again if it is needed.
    for key in (*_ONE_START, "run_id", "results_dir", "initialize_from", "inference"):
        start.pop(key, None)
    data.pop("debug", None)
    env.pop("seed", None)  # found again for each run, so that several keep theirs
    if {"env_workers", "collectors"} & flags.keys():  # either takes the place of both
        env.pop("env_workers", None)
        env.pop("collectors", None)
    old, new = env.get("env_path"), flags.get("env", env.get("env_path"))
    if new != old and (is_null(new) or not (is_unity(str(old)) and is_unity(str(new)))):
        # One game's mean nothing to another.
        for key in ("env_args", "num_envs", "env_workers", "collectors"):
            env.pop(key, None)


def _section(data: dict[str, Any], name: str) -> dict[str, Any]:
    section = data.get(name)
    return section if isinstance(section, dict) else {}
