"""The shortest config that gives certain settings."""

from collections.abc import Callable
from typing import Any

from tiltyard.config.loading import resolve_quietly
from tiltyard.config.sections.auto import CHOOSABLE
from tiltyard.config.sections.parameters import UNSEEDED
from tiltyard.config.sections.settings import Settings

_NAMED = ("behaviors", "environment_parameters")


def minimal_config(settings: Settings) -> dict[str, Any]:
    """Data that loads as `settings`, and that would not if any key were left out."""
    data = settings.to_dict()
    data["environment_parameters"] = {
        name: _short_forms(name, parameter)
        for name, parameter in (data["environment_parameters"] or {}).items()
    }
    # Piece by piece, so that the work does not grow with the square of the file's length.
    config = _pruned({key: value for key, value in data.items() if key not in _NAMED})
    context = {key: config.pop(key) for key in ["default_settings"] if key in config}
    named: dict[str, Any] = {section: {} for section in _NAMED}
    for section in _NAMED:
        for name, value in data[section].items():
            named[section][name] = value
            if isinstance(value, dict):
                _pruned(context | {section: {name: value}}, within=value)
    config = context | {section: values for section, values in named.items() if values} | config
    return config or {"behaviors": {}}  # an empty file would mean PPO's defaults


def _short_forms(name: str, parameter: dict[str, Any]) -> Any:
    lessons = parameter["curriculum"]
    for index, lesson in enumerate(lessons):
        value = lesson["value"]
        if value["sampler_type"] == "constant" and value["sampler_parameters"]["seed"] == UNSEEDED:
            value = value["sampler_parameters"]["value"]
        lessons[index] = {"name": lesson["name"]} | lesson | {"value": value}
    return lessons[0]["value"] if len(lessons) == 1 and lessons[0]["name"] == name else parameter


def _pruned(config: dict[str, Any], within: Any = None) -> dict[str, Any]:
    """Delete the keys that make no difference, from all of `config` or from one part of it."""
    meaning = _meaning(config)
    _prune(config if within is None else within, lambda: _meaning(config) == meaning)
    return config


def _meaning(config: dict[str, Any]) -> object:
    """Under `auto`, giving a setting its built-in value is not the same as leaving it open."""
    settings = resolve_quietly(config)
    behaviors = settings.every_behavior if settings else []
    return settings, [[each.is_open(*keys) for keys in CHOOSABLE] for each in behaviors]


def _prune(data: Any, is_unchanged: Callable[[], bool]) -> None:
    if isinstance(data, list):
        for item in data:
            _prune(item, is_unchanged)
    elif isinstance(data, dict):
        order = list(data)
        # Backward, as later keys follow from earlier ones, or need them.
        for key in reversed(order):
            value = data.pop(key)
            if not is_unchanged():
                data[key] = value
                _prune(value, is_unchanged)
        for key in order:
            if key in data:
                data[key] = data.pop(key)
