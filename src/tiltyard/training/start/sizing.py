"""What a run's start has to say about the number of its game's copies."""

import logging
from contextlib import suppress

from tiltyard.config.collectors import has_collectors, may_choose_collectors
from tiltyard.config.copies import chooses_copies
from tiltyard.config.game_names import is_unity
from tiltyard.config.sections.parameters import seeded
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.sizing.rules import Machine, collectors_for_players
from tiltyard.runs.folder import RunFolder
from tiltyard.system.machine import free_memory, usable_cores
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.start.changes import saved_settings

logger = logging.getLogger(__name__)


def with_earlier_copies(settings: Settings, run: RunFolder) -> Settings:
    """A resumed run keeps their number, even if it is given its config again."""
    start = settings.checkpoint_settings
    if not (start.resume and not start.inference and chooses_copies(settings)):
        return settings
    env, earlier = settings.env_settings, saved_settings(run)
    old = earlier.env_settings if earlier else env
    are_builds = all(each.env_path and is_unity(each.env_path) for each in (old, env))
    is_same_game = are_builds or (old.env_path, old.num_areas) == (env.env_path, env.num_areas)
    return settings.replacing("env_settings", num_envs=old.num_envs) if is_same_game else settings


def with_collectors_for_players(settings: Settings) -> Settings:
    env = settings.env_settings
    if has_collectors(settings) or not (is_unity(env.env_path) and may_choose_collectors(settings)):
        return settings
    if count := collectors_for_players(env.num_envs, Machine(usable_cores(), free_memory())):
        message = "The game plays on while the trainer learns, as with --collectors %d."
        logger.info(message, count)
    return settings.replacing("env_settings", collectors=count or None)


def with_players_fitted(
    settings: Settings,
    game: Environment,
    interrupts: Interrupts,
    *,
    is_seeded: bool,
    may_collect: bool,
) -> Settings:
    env, start = settings.env_settings, settings.checkpoint_settings
    if start.inference or not (is_unity(env.env_path) and chooses_copies(settings)):
        return settings
    from tiltyard.envs.sizing.players import fit_players  # which loads gRPC
    from tiltyard.envs.unity.environment import UnityEnvironment

    if isinstance(game, UnityEnvironment):
        # Some games read their parameters only as they start.
        parameters = seeded(settings.environment_parameters, env.seed).items()
        lessons = {name: x.curriculum[: (start.lesson or 0) + 1][-1] for name, x in parameters}
        game.set_parameters({name: lesson.value for name, lesson in lessons.items()})
        with suppress(KeyboardInterrupt), interrupts:  # the request stands, for the loop
            may_collect &= may_choose_collectors(settings)
            return fit_players(settings, game, is_seeded=is_seeded, may_collect=may_collect)
    return settings
