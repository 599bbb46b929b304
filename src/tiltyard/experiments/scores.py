"""Whose scores count in an experiment, and which way is better."""

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError


def scored_behaviors(settings: Settings, only: str | None = None) -> list[BehaviorSettings]:
    if only is not None:
        return [settings.behavior(only)]
    return list(settings.behaviors.values()) or [settings.default_settings or BehaviorSettings()]


def is_minimized(settings: Settings, only: str | None = None) -> bool:
    directions = {each.objective.minimize for each in scored_behaviors(settings, only)}
    if len(directions) > 1:
        raise ConfigError(
            f"{settings.where('behaviors')}: some objectives are minimized and others are not, "
            "so their mean says nothing. Make them agree, or choose a behavior for the search."
        )
    return directions.pop()
