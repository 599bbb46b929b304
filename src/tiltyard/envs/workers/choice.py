"""Trying a Python game: whether several copies can be open, and whether workers would help."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from logging.handlers import BufferingHandler

from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.gymnasium.environment import GymnasiumEnvironment
from tiltyard.envs.gymnasium.returns import cannot_copy, summed_up
from tiltyard.envs.gymnasium.scaling import RandomPlay
from tiltyard.envs.opening import open_environment
from tiltyard.system.machine import usable_cores

logger = logging.getLogger(__name__)

# Seconds, for a step of one copy and of them all. Below these, the messages cost what is gained.
_SLOW_STEP, _SLOW_TICK = 0.5e-3, 10e-3
_STEPS, _SECONDS = 30, 0.2  # to time, at most


def fit_to_game(
    settings: Settings, *, may_add_workers: bool
) -> tuple[Settings, Environment | None]:
    """The settings that suit the game. If only one copy can be open, that comes too.

    It stays open, since such a game may hold its port for a while, or wait for Play to be pressed.
    """
    env = settings.env_settings
    copies = env.num_envs * env.num_areas
    is_auto = all(each.hyperparameters.chooses_settings for each in settings.every_behavior)
    workers = min(usable_cores(), copies) if may_add_workers and env.env_workers is None else 0
    if copies == 1 or env.env_workers or not (is_auto or workers > 1):
        return settings, None
    alone = settings.replacing("env_settings", num_envs=1, num_areas=1)
    with ExitStack() as opened:
        with _log_held_back() as records:  # the real copies will say the same
            first = opened.enter_context(closing(open_environment(alone, None)))
            failure = _failure_beside(first, alone)
            seconds = _time_step(first) if workers > 1 and not failure else 0.0
        if failure and not is_auto:
            raise cannot_copy(1, failure) from failure
        if failure:
            for record in records:
                logging.getLogger(record.name).handle(record)
            message = "A second copy of the game cannot be open (%s), so one copy trains."
            logger.warning(message, summed_up(failure))
            opened.pop_all()
            return alone, first
    if seconds < _SLOW_STEP or copies * seconds < _SLOW_TICK:
        return settings, None
    message = "A step of the game takes %.2g ms, so %d processes share its %d copies."
    logger.info(message, 1e3 * seconds, workers, copies)
    return settings.replacing("env_settings", env_workers=workers), None


def _failure_beside(first: Environment, alone: Settings) -> BaseException | None:
    """What keeps a second copy from starting. Some games take their port only at a reset."""
    if isinstance(first, GymnasiumEnvironment) and first.is_vectorised:
        return None  # one holds all the copies
    try:
        with _log_held_back(), closing(open_environment(alone, None)) as second:
            if _resets(first):
                second.reset()
    except (Exception, SystemExit) as error:
        return error
    return None


def _resets(game: Environment) -> bool:
    with suppress(Exception):  # the run meets the same fault, and has its own handling of it
        game.reset()
        return True
    return False


def _time_step(game: Environment) -> float:
    """The quickest of a few, since the machine may be busy."""
    quickest = math.inf
    try:
        game.reset()
        ticks = iter(RandomPlay(game))
        next(ticks)
        start = last = time.perf_counter()
        for _ in islice(ticks, _STEPS):
            quickest = min(quickest, (now := time.perf_counter()) - last)
            if (last := now) - start > _SECONDS:
                break
    except Exception:  # as above
        return 0.0
    return quickest


@contextmanager
def _log_held_back() -> Iterator[list[logging.LogRecord]]:
    games, held = logging.getLogger("tiltyard.envs"), BufferingHandler(capacity=1000)
    earlier = games.handlers, games.propagate
    games.handlers, games.propagate = [held], False
    try:
        yield held.buffer
    finally:
        games.handlers, games.propagate = earlier
