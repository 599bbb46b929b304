"""What differs between a resumed run's settings and those that it was last trained with."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from tiltyard.config.loading import resolve_quietly
from tiltyard.config.sections.auto import BY_THE_CLOCK
from tiltyard.config.sections.settings import Settings
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.naming import unused
from tiltyard.runs.record import read_configuration

logger = logging.getLogger(__name__)


def saved_settings(run: RunFolder) -> Settings | None:
    """None if configuration.yaml is missing or damaged."""
    data = read_configuration(run.configuration)
    return resolve_quietly(data) if data else None


def game_settings(settings: Settings) -> dict[str, Any]:
    """Those that may change the game's rules or rewards."""
    env = settings.env_settings
    return {
        "env_settings": {"env_path": env.env_path, "env_args": list(env.env_args or ())},
        "environment_parameters": settings.to_dict()["environment_parameters"],
    }


def run_settings(settings: Settings) -> dict[str, Any]:
    """All that bear on training, except the behaviors' own."""
    data = game_settings(settings)
    data["env_settings"] |= settings.env_settings.model_dump(include={"num_envs", "num_areas"})
    return data | {"engine_settings": settings.engine_settings.model_dump()}


def report_changes(subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if lines := list(_differences(old, new)):
        logger.info("%s resumes with other settings:\n  %s", subject, "\n  ".join(lines))


def keep_if_changed(run: RunFolder, settings: Settings) -> None:
    """Copy configuration.yaml to the logs, if `settings` are about to replace others."""
    if not run.configuration.is_file():
        return
    old = saved_settings(run)
    is_same = (
        old is not None
        and run_settings(old) == run_settings(settings)
        and all(
            each == settings.behaviors.get(name, settings.default_settings)
            for name, each in old.behaviors.items()
        )
    )
    if not is_same:
        copy = unused(run.logs / "earlier") / run.configuration.name
        files.write(copy, run.configuration.read_bytes())


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and any(isinstance(x, dict) for x in old):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield f"{path}: {_shown(path, old)} -> {_shown(path, new)}"


def _shown(path: str, value: Any) -> str:
    if path == "max_steps" and value == BY_THE_CLOCK:
        return "until the time limit"
    return "not set" if value is None else "set" if isinstance(value, Mapping) else str(value)
