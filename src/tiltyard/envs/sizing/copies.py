"""Trying a Python game, to choose its copies and what steps them."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from logging.handlers import BufferingHandler

import psutil

from tiltyard.config.collectors import has_collectors, may_choose_collectors
from tiltyard.config.copies import chooses_copies, is_auto
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.gymnasium.environment import GymnasiumEnvironment
from tiltyard.envs.gymnasium.returns import cannot_copy, summed_up
from tiltyard.envs.opening import open_environment
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.sizing.rules import (
    Machine,
    PythonGame,
    collectors_for,
    copies_for,
    tick_seconds,
    workers_for,
)
from tiltyard.envs.sizing.vectors import VectorStandIn, has_same_vector
from tiltyard.system.machine import free_memory, usable_cores, usage_of

logger = logging.getLogger(__name__)

_STEPS, _SECONDS = 30, 0.2  # to time, at most
_LEAST_SIDE = 32  # of a picture. A smaller image is a board, and costs as little as a vector.


def fit_to_game(
    settings: Settings, *, may_add_workers: bool, is_seeded: bool = False
) -> tuple[Settings, Environment | None]:
    """The settings that suit the game, and the game itself if they alone would not open it.

    In a seeded run, timings decide only the workers, which change none of the steps.
    """
    env, machine = settings.env_settings, Machine(usable_cores(), free_memory())
    copies, is_open = env.num_envs * env.num_areas, chooses_copies(settings)
    processes = env.env_workers or env.collectors
    if processes and is_open:
        settings = settings.replacing("env_settings", num_envs=max(copies, processes))
    may_add_workers &= env.env_workers is None and machine.cores > 1
    is_placed = processes or has_collectors(settings)
    if copies == 1 or is_placed or not (is_auto(settings) or may_add_workers):
        return settings, None

    alone = settings.replacing("env_settings", num_envs=1, num_areas=1)
    with ExitStack() as opened:
        with _log_held_back() as records:  # the real copies will say the same
            first = opened.enter_context(closing(open_environment(alone, None)))
            is_vector = isinstance(first, GymnasiumEnvironment) and first.is_vectorised
            copy_bytes = 0 if is_vector else _second_copy(first, alone)  # one holds them all
        if isinstance(copy_bytes, BaseException):
            _settle_for_one(settings, copy_bytes, records)
            opened.pop_all()  # such a game may hold its port for a while, or wait for Play
            return alone, first
        with _log_held_back():
            game = _measure(first)._replace(copy_bytes=copy_bytes)

    reason = ""
    if is_open:
        known = game._replace(step_seconds=0) if is_seeded or is_vector else game
        cores = machine.spare_cores if may_add_workers or is_vector else 1
        copies, reason = copies_for(known, machine, copies, cores)
        settings = settings.replacing("env_settings", num_envs=copies)
    workers = workers_for(game, machine, copies) if may_add_workers and not is_vector else 0
    if may_add_workers and may_choose_collectors(settings):
        collectors = collectors_for(game, machine, copies, 0 if is_seeded else workers)
        if collectors >= max(workers - 1, 1):
            _announce(copies, reason, f"in {collectors} collectors, while the trainer learns")
            return settings.replacing("env_settings", collectors=collectors), None
    to_beat = math.inf if is_seeded else tick_seconds(game, copies, workers)
    stands_in = is_auto(settings) and not is_vector and _vector_beats(to_beat, settings, alone)

    if stands_in or (is_vector and is_open):
        _announce(copies, reason, "through the game's vector_entry_point")
    elif workers or is_open:
        place = f"in {workers} processes" if workers else "in the trainer's process"
        _announce(copies, reason, f"{place}, at {1e3 * game.step_seconds:.3g} ms each")
    if stands_in:
        return settings, VectorStandIn(settings)
    return settings.replacing("env_settings", env_workers=workers or env.env_workers), None


def _announce(copies: int, reason: str, stepping: str) -> None:
    logger.info(
        "Running %s of the game%s. %s %s. --num-envs, --env-workers or --collectors overrule that.",
        "one copy" if copies == 1 else f"{copies} copies",
        f", since {reason}" if reason else "",
        *("It steps" if copies == 1 else "They step", stepping),
    )


def _vector_beats(seconds: float, settings: Settings, alone: Settings) -> bool:
    """Whether the game's vector form is the same game, and takes less than that for a tick."""
    with _log_held_back(), suppress(Exception):  # it may refuse that many copies
        if has_same_vector(alone):
            with closing(VectorStandIn(settings)) as vector:
                return 0 < _measure(vector).step_seconds < seconds
    return False


def _second_copy(first: Environment, alone: Settings) -> int | BaseException:
    """The bytes that it takes, or what keeps it from starting. Some take their port at a reset."""
    try:
        first_resets, before = _resets(first), _own_bytes()
        with _log_held_back(), closing(open_environment(alone, None)) as second:
            if first_resets:
                second.reset()
            return max(_own_bytes() - before, 0)
    except (Exception, SystemExit) as error:
        return error


def _settle_for_one(
    settings: Settings, failure: BaseException, records: list[logging.LogRecord]
) -> None:
    if not is_auto(settings):
        raise cannot_copy(1, failure) from failure
    for record in records:
        logging.getLogger(record.name).handle(record)
    message = "A second copy of the game cannot be open (%s), so one copy trains."
    logger.warning(message, summed_up(failure))


def _own_bytes() -> int:
    """With any simulator that the game has started."""
    process = psutil.Process()
    return usage_of([process, *process.children(recursive=True)]).bytes


def _resets(game: Environment) -> bool:
    with suppress(Exception):  # the run meets the same fault, and has its own handling of it
        game.reset()
        return True
    return False


def _measure(game: Environment) -> PythonGame:
    """The quickest of a few steps counts, since the machine may be busy."""
    quickest = math.inf
    try:
        game.reset()
        ticks = iter(RandomPlay(game))
        agents = sum(map(len, next(ticks).steps.values()))
        start = last = time.perf_counter()
        for _ in islice(ticks, _STEPS):
            quickest = min(quickest, (now := time.perf_counter()) - last)
            if (last := now) - start > _SECONDS:
                break
    except Exception:  # as above
        return PythonGame(step_seconds=0)
    images = (x for spec in game.specs.values() for x in spec.sensors if x.kind == "image")
    has_images = any(min(each.shape[1:]) >= _LEAST_SIDE for each in images)
    return PythonGame(quickest, agents, has_images, process_bytes=_own_bytes())


@contextmanager
def _log_held_back() -> Iterator[list[logging.LogRecord]]:
    games, held = logging.getLogger("tiltyard.envs"), BufferingHandler(capacity=1000)
    earlier = games.handlers, games.propagate
    games.handlers, games.propagate = [held], False
    try:
        yield held.buffer
    finally:
        games.handlers, games.propagate = earlier
