"""How many copies of a Python game `auto` opens. It must choose before it has seen the game."""

from tiltyard.config.game_names import has_copies
from tiltyard.config.sections.settings import Settings

_COPIES = {"on_policy": 16, "off_policy": 4}


def with_copies_chosen(settings: Settings) -> Settings:
    """Acting for many agents costs hardly more than for one."""
    env, behaviors = settings.env_settings, settings.every_behavior
    if not has_copies(env.env_path) or env.model_fields_set & {"num_envs", "num_areas"}:
        return settings
    if not (behaviors and all(each.hyperparameters.chooses_settings for each in behaviors)):
        return settings
    copies = min(_COPIES[each.value_at(("hyperparameters", "method"))] for each in behaviors)
    return settings.replacing("env_settings", num_envs=copies)
