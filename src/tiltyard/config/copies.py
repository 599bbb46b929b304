"""Whether `auto` chooses the number of a game's copies, and the number that it starts from."""

from tiltyard.config.game_names import has_copies, is_unity
from tiltyard.config.sections.settings import EnvSettings, Settings

_COPIES = {"on_policy": 16, "off_policy": 4}


def is_auto(settings: Settings) -> bool:
    behaviors = settings.every_behavior
    return bool(behaviors) and all(each.hyperparameters.chooses_settings for each in behaviors)


def chooses_copies(settings: Settings) -> bool:
    """Those of a Python game, or the players of a build on this machine."""
    env = settings.env_settings
    if not is_auto(settings) or "num_envs" in env.model_fields_set:
        return False
    if has_copies(env.env_path):
        return "num_areas" not in env.model_fields_set
    is_build = bool(env.env_path) and is_unity(env.env_path)
    return is_build and settings.experiment_settings.ray is None


def with_usual_copies(settings: Settings) -> Settings:
    """Acting for many agents costs hardly more than for one. A launch may choose another number."""
    env = settings.env_settings
    if not (has_copies(env.env_path) and chooses_copies(settings)):
        return settings
    methods = (each.value_at(("hyperparameters", "method")) for each in settings.every_behavior)
    values = dict(env) | {"num_envs": min(_COPIES[each] for each in methods)}
    still_open = EnvSettings.model_construct(set(env.model_fields_set), **values)
    return settings.model_copy(update={"env_settings": still_open})
