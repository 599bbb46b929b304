"""The registry of trainer types: those built in, and those that other packages install."""

from functools import cache
from typing import Any, NamedTuple

from pydantic import create_model

from tiltyard.config.files.values import Real, Switch, Text, Whole
from tiltyard.config.sections import hyperparameters as sections
from tiltyard.config.sections.auto import AutoHyperparameters
from tiltyard.config.sections.hyperparameters import Hyperparameters, PluginHyperparameters
from tiltyard.errors import ConfigError


class TrainerType(NamedTuple):
    hyperparameters: type[Hyperparameters]
    learner: str  # named and not imported, so that reading a config needs no torch


TRAINER_TYPES = {
    "ppo": TrainerType(sections.PPOHyperparameters, "tiltyard.learners.ppo:PPO"),
    "sac": TrainerType(sections.SACHyperparameters, "tiltyard.learners.sac:SAC"),
    "poca": TrainerType(sections.POCAHyperparameters, "tiltyard.learners.ppo:PPO"),
    "auto": TrainerType(AutoHyperparameters, "tiltyard.learners.auto.methods:build"),
}
HYPERPARAMETERS = {name: each.hyperparameters for name, each in TRAINER_TYPES.items()}

_KINDS: dict[type, Any] = {bool: Switch, int: Whole, float: Real, str: Text}


def find_trainer_type(name: object) -> TrainerType | None:
    """Only a name that is not built in loads a plug-in."""
    name = str(name).strip().lower()
    if name in TRAINER_TYPES:
        return TRAINER_TYPES[name]
    plugin = trainer_plugin(name)
    return plugin and TrainerType(_section_for(plugin), "tiltyard.learners.plugin:PluginLearner")


def hyperparameters_of(name: object) -> type[Hyperparameters] | None:
    found = find_trainer_type(name)
    return found.hyperparameters if found else None


def trainer_plugin(name: str) -> Any:
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    for entry in entry_points(group="tiltyard.trainer_types"):
        if entry.name.lower() == name:
            try:
                return entry.load()
            except Exception as error:  # whatever the plug-in's own code raises
                raise ConfigError(
                    f"The plug-in for trainer_type {name} ({entry.value}) cannot be loaded: "
                    f"{error!r}. Repair or reinstall its package."
                ) from error
    return None


@cache
def _section_for(plugin: Any) -> type[PluginHyperparameters]:
    fields: dict[str, Any] = {}
    for key, default in getattr(plugin, "defaults", {}).items():
        if type(default) not in _KINDS:
            raise ConfigError(
                f"The plug-in {plugin.__name__} gives {key} the default {default!r}. It must be a "
                "number, a boolean or text."
            )
        common = PluginHyperparameters.model_fields.get(key)
        fields[key] = common.rebuild_annotation() if common else _KINDS[type(default)], default
    return create_model(plugin.__name__, __base__=PluginHyperparameters, **fields)
