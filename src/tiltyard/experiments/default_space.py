"""What a search varies when its config names nothing."""

from typing import Any

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings


def default_parameters(settings: Settings) -> dict[str, Any]:
    """In the form of `search.parameters`. A grid takes the ends and the middle of each range."""
    points = {"points": 3} if settings.search and settings.search.method == "grid" else {}
    return {
        path: values | points if isinstance(values, dict) else values
        for path, values in _for_every_behavior(settings).items()
    }


def _for_every_behavior(settings: Settings) -> dict[str, Any]:
    """Behaviors share their values if they can."""
    only = settings.search and settings.search.behavior
    if only:
        return _space(settings.behavior(only))
    spaces = {f"behaviors.{name}.": _space(each) for name, each in settings.behaviors.items()}
    if settings.default_settings:
        spaces["default_settings."] = _space(settings.default_settings)
    first, *others = spaces.values() or [_space(BehaviorSettings())]
    if all(each == first for each in others):
        return first
    return {at + path: values for at, space in spaces.items() for path, values in space.items()}


def _space(behavior: BehaviorSettings) -> dict[str, Any]:
    own = behavior.hyperparameters.search_space
    space = {f"hyperparameters.{key}": values for key, values in own.items()}
    if isinstance(behavior.network_settings.hidden_units, int):
        space["network_settings.hidden_units"] = [64, 128, 256]
    if behavior.reward_signals.extrinsic:
        space["reward_signals.extrinsic.gamma"] = [0.9, 0.97, 0.99, 0.997]
    return space
