"""Whether a Python game is slow enough to gain from workers."""

import logging
import math
import time
from contextlib import closing
from itertools import islice

from tiltyard.config.game_names import has_copies
from tiltyard.config.sections.settings import EnvSettings, Settings
from tiltyard.envs.gymnasium.scaling import RandomPlay
from tiltyard.envs.local import open_local
from tiltyard.system.machine import usable_cores

logger = logging.getLogger(__name__)

# Seconds, for a step of one copy and of them all. Below these, the messages cost what is gained.
_SLOW_STEP, _SLOW_TICK = 0.5e-3, 10e-3
_STEPS, _SECONDS = 30, 0.2  # to time, at most


def with_workers_chosen(settings: Settings) -> Settings:
    env = settings.env_settings
    copies = env.num_envs * env.num_areas
    workers = min(usable_cores(), copies)
    if env.env_workers is not None or workers < 2 or not has_copies(env.env_path):
        return settings
    seconds = _time_step(env)
    if seconds < _SLOW_STEP or copies * seconds < _SLOW_TICK:
        return settings
    message = "A step of the game takes %.2g ms, so %d processes share its %d copies."
    logger.info(message, 1e3 * seconds, workers, copies)
    return settings.replacing("env_settings", env_workers=workers)


def _time_step(env: EnvSettings) -> float:
    """The quickest of a spare copy's, since the machine may be busy."""
    quickest, earlier = math.inf, logging.root.manager.disable
    logging.disable(logging.WARNING)  # the real copies will say the same
    try:
        with closing(open_local(str(env.env_path), env.env_args or ())) as game:
            game.reset()
            ticks = iter(RandomPlay(game))
            next(ticks)
            start = last = time.perf_counter()
            for _ in islice(ticks, _STEPS):
                quickest = min(quickest, (now := time.perf_counter()) - last)
                if (last := now) - start > _SECONDS:
                    break
    except Exception:  # likewise, and with the run's own handling of it
        return 0.0
    finally:
        logging.disable(earlier)
    return quickest
