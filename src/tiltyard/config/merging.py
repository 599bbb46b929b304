"""Laying a behavior over `default_settings`."""

from typing import Any

from tiltyard.config.files.values import is_null
from tiltyard.config.sections.behavior import BehaviorSettings, chooses_settings
from tiltyard.config.sections.section import Section
from tiltyard.config.trainer_types import hyperparameters_of

# Null switches these off. Any other section that is left empty inherits.
_OPTIONAL = ("memory", "self_play", "behavioral_cloning")


def over_defaults(behavior: Any, written: dict[str, Any], resolved: BehaviorSettings | None) -> Any:
    """Merge a behavior's data over the defaults, `resolved` from `written` if those are valid.

    As in ML-Agents, the defaults are completed first. So a behavior inherits their extrinsic
    reward and derived schedules even where the file does not spell them out.
    """
    base = resolved.model_dump() if resolved else dict(written)
    if not isinstance(behavior, dict):
        return base if is_null(behavior) else behavior
    if "trainer_type" in behavior and chooses_settings(behavior) != chooses_settings(written):
        base = dict(written)  # built-in values would count as choices, and marks as values
    if written.get("reward_signals") == {} and behavior.get("reward_signals"):
        base["reward_signals"] = {"extrinsic": False}  # the defaults have none to hand down
    if "trainer_type" in behavior and "hyperparameters" in base:
        base["hyperparameters"] = _for_trainer(
            behavior["trainer_type"], base["hyperparameters"], written.get("hyperparameters")
        )
    return _merge(base, behavior)


def overrides(behavior: BehaviorSettings, defaults: BehaviorSettings) -> dict[str, Any]:
    """The data that gives `behavior` when it is laid over `defaults`."""
    data = _differences(behavior, defaults)
    signals = data.get("reward_signals", {})
    signals |= {name: False for name, signal in signals.items() if signal is None}
    return data


def _differences(section: Section, inherited: Any) -> dict[str, Any]:
    if type(section) is not type(inherited):
        inherited = None
    data = {}
    for key, value in section:
        other = getattr(inherited, key, None)
        if value != other:
            data[key] = _differences(value, other) if isinstance(value, Section) else value
    return data


def _for_trainer(trainer_type: Any, complete: Any, written: Any) -> Any:
    """Another trainer takes only what the user chose and it understands, not built-in values."""
    model = hyperparameters_of(trainer_type)
    if not model or not isinstance(complete, dict) or complete.keys() <= model.model_fields.keys():
        return complete
    chosen = written if isinstance(written, dict) else {}
    return {key: value for key, value in chosen.items() if key in model.model_fields}


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    if isinstance(over.get("hidden_units"), list):
        merged.pop("num_layers", None)  # the list gives the number
    for key, value in over.items():
        inherited = base.get(key)
        if isinstance(inherited, dict) and isinstance(value, dict):
            merged[key] = _merge(inherited, value)
        elif not (isinstance(inherited, dict) and is_null(value) and key not in _OPTIONAL):
            merged[key] = value
    return merged
