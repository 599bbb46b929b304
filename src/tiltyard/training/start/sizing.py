"""What a run's start has to say about the number of its game's copies."""

import logging
from collections.abc import Callable

from tiltyard.config.collectors import has_collectors, may_choose_collectors
from tiltyard.config.copies import chooses_copies
from tiltyard.config.game_names import is_unity
from tiltyard.config.sections.parameters import Sampler, seeded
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


def fit_to_build(
    settings: Settings,
    launch: Callable[[], Environment],
    interrupts: Interrupts,
    *,
    may_collect: bool,
    is_seeded: bool,
) -> tuple[Settings, Environment | None]:
    """The settings that suit a build, and the players that were tried if they are to play on."""
    from tiltyard.envs.sizing.players import fit_players, without_trial  # which loads gRPC
    from tiltyard.envs.unity.environment import UnityEnvironment

    game, is_collected = None, has_collectors(settings)
    may_collect &= not is_collected and may_choose_collectors(settings)
    if chooses_copies(settings) and not settings.checkpoint_settings.inference:
        if not (size := without_trial(settings, is_seeded=is_seeded)):
            game = launch()
            assert isinstance(game, UnityEnvironment)
            game.set_parameters(_first_parameters(settings))  # some games read them only then
            try:
                with interrupts:
                    size = fit_players(settings, game, may_collect=may_collect or is_collected)
            except KeyboardInterrupt:  # the request stands, for the loop
                return settings, game
            may_collect &= size.number > 1  # or it would not repay launching the build again
        players = "one player" if size.number == 1 else f"{size.number} players"
        logger.info("Running %s, since %s. --num-envs overrules that.", players, size.reason)
        settings = settings.replacing("env_settings", num_envs=size.number)

    machine = Machine(usable_cores(), free_memory())
    if may_collect and (count := collectors_for_players(settings.env_settings.num_envs, machine)):
        logger.info("The game plays on while the trainer learns, as with --collectors %d.", count)
        settings = settings.replacing("env_settings", collectors=count)
    if game and has_collectors(settings):
        game.close()
        return settings, None
    return settings, game


def _first_parameters(settings: Settings) -> dict[str, Sampler]:
    parameters = seeded(settings.environment_parameters, settings.env_settings.seed)
    lesson = settings.checkpoint_settings.lesson or 0
    return {name: each.curriculum[: lesson + 1][-1].value for name, each in parameters.items()}
