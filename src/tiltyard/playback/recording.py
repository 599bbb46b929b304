"""Turning a trained model's play into a demonstration."""

import logging
import statistics
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import IO, Any

from tiltyard.envs.environment import PLAYER_SHIFT, Environment, GameClosed
from tiltyard.envs.opening import GymSource
from tiltyard.envs.unity.demos.writer import DemoWriter
from tiltyard.errors import ConfigError, GameError, RunError
from tiltyard.playback.lookup import find_models
from tiltyard.playback.playing import PolicyFor, play, require_episodes
from tiltyard.playback.setup import PlaySetup
from tiltyard.runs.files import replacing

logger = logging.getLogger(__name__)


def record(
    model: str | PathLike[str],
    output: str | PathLike[str],
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    episodes: int = 10,
    behavior: str | None = None,
    best: bool = False,
    deterministic: bool = False,
    force: bool = False,
    **flags: Any,
) -> list[float]:
    """Play a model and write a `.demo` file, as `tiltyard record` does. Returns episode rewards.

    The model and the game are chosen as for `evaluate`. `behavior` chooses whom to record in a game
    that has several. If the game is closed or Ctrl-C is pressed, the episodes that are whole by
    then are kept.
    """
    require_episodes(episodes)
    output = Path(output)
    if output.suffix != ".demo":
        raise ConfigError(f"Trainers look for the ending .demo, which {output} lacks. Add it.")
    if output.exists() and not force:
        raise RunError(f"{output} already exists. Choose another name, or add --force.")
    models = find_models(model, flags, best=best)
    setup = PlaySetup(
        models.run, env, flags, editor=editor, deterministic=deterministic, episodes=episodes
    )
    with replacing(output) as file, setup.opened() as game:
        rewards = write_episodes(game, setup.policies(models, game), file, episodes, behavior)
    logger.info(
        "Recorded %d episodes in %s. Their mean reward is %.3f.",
        *(len(rewards), output, statistics.fmean(rewards)),
    )
    return rewards


def write_episodes(
    environment: Environment,
    policy_for: PolicyFor,
    file: IO[bytes],
    episodes: int,
    behavior: str | None = None,
) -> list[float]:
    """Play every behavior, and record one."""
    writer: DemoWriter | None = None
    with suppress(GameClosed, KeyboardInterrupt):
        for tick, actions in play(environment, policy_for, behavior, warns=True):
            specs = environment.specs
            if behavior is None and len(specs) > 1:
                raise ConfigError(f"Choose whom to record with --behavior: {', '.join(specs)}.")
            if writer and tick.lost_players:
                for agent in writer.agents:
                    if agent >> PLAYER_SHIFT in tick.lost_players:
                        writer.forget(agent)
            for name, steps in tick.steps.items():
                if behavior in (None, name):
                    writer = writer or DemoWriter(file, name, specs[name], episodes)
                    writer.add(steps, actions.get(name))
            if writer and writer.is_complete:
                break
    if not (writer and writer.rewards):
        raise GameError("The game stopped before any episode ended, so nothing was recorded.")
    writer.finish()
    return writer.rewards
