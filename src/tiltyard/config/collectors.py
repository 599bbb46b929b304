"""Whether a run's game is played by collectors in processes of their own."""

from tiltyard.config.copies import is_auto
from tiltyard.config.game_names import FROM_PYTHON, is_script, is_unity
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError


def has_collectors(settings: Settings) -> bool:
    """On Ray, ppo, sac and poca answer a build's every step themselves, as in ML-Agents."""
    env = settings.env_settings
    if settings.checkpoint_settings.inference:
        return False
    if env.collectors is not None or settings.experiment_settings.ray is None:
        return bool(env.collectors)
    return not is_unity(env.env_path) or (is_auto(settings) and not obstacle(settings))


def may_choose_collectors(settings: Settings) -> bool:
    is_open = (
        settings.env_settings.collectors is None and not settings.checkpoint_settings.inference
    )
    return is_open and is_auto(settings) and not obstacle(settings)


def obstacle(settings: Settings) -> str | None:
    env = settings.env_settings
    if env.env_path == FROM_PYTHON:
        return "the game is a Python object, which another process cannot open. Name it with --env"
    if env.env_path is None:
        return "there is only one Editor. Name a build with --env"
    if env.env_workers:
        return "--env-workers already shares the game out. Give only one of the two"
    for each in settings.every_behavior:
        if each.self_play and not each.hyperparameters.chooses_settings:
            return f"self_play under {each.trainer_type} needs every step. Use trainer_type auto"
        if each.self_play and any(map(is_script, each.self_play.opponents)):
            return "a scripted opponent plays in the trainer's process. Leave --collectors out"
    return None


def require_collectable(settings: Settings) -> None:
    if reason := obstacle(settings):
        where = settings.where("env_settings", "collectors")
        raise ConfigError(f"{where}: this run cannot have collectors, since {reason}.")
