"""Trying a Unity build with one player and then with more, to see how many pay."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import PLAYER_SHIFT, GameClosed, Tick
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.sizing.rules import Machine, Player, Size, players_to_keep, players_to_try
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.errors import GameError
from tiltyard.system.machine import free_memory, usable_cores, usage_of

logger = logging.getLogger(__name__)

_BUSY = 0.8  # of a core
_ROUNDS, _ROUND_SECONDS = 3, 0.25  # the fastest counts, since a game's first steps are slow


def without_trial(settings: Settings, *, is_seeded: bool) -> Size | None:
    """None unless the settings allow only one player."""
    if is_seeded:
        return Size(1, "a run with several does not repeat for its --seed")
    if settings.env_settings.base_port is not None:
        return Size(1, "the ports after --base-port may be meant for others")
    if settings.engine_settings.no_graphics_monitor:
        return Size(1, "--no-graphics-monitor would leave the cameras of others blank")
    return None


def fit_players(settings: Settings, game: UnityEnvironment, *, may_collect: bool = False) -> Size:
    """Give `game`, which has one player, as many as suit the machine. Reset it afterwards."""
    size = Size(1, "the game closed")
    with suppress(GameClosed):  # the run meets the same, and has its own handling of it
        size = _try_players(settings, game, may_collect)
    game.set_players(size.number)
    return size


def _try_players(settings: Settings, game: UnityEnvironment, may_collect: bool) -> Size:
    logger.info("Trying the game, to see how many players suit this machine.")
    game.reset()
    ticks = iter(RandomPlay(game))
    next(ticks)
    one = _measure(ticks, launch_seconds=time.monotonic() - game.opened_at)
    seconds = min(
        max(each.max_steps for each in settings.every_behavior) / one.steps_per_second,
        settings.checkpoint_settings.time_limit or math.inf,
    )
    size = players_to_try(one, Machine(usable_cores(), free_memory()), seconds)
    if size.number == 1:
        return size
    with suppress(GameError, GameClosed):  # some builds allow one instance, or hold a port
        game.set_players(size.number)
        if _all_join(ticks, size.number, seconds=10 + 5 * one.launch_seconds):
            start, own = time.perf_counter(), time.process_time()
            gain = _measure(ticks).steps_per_second / one.steps_per_second
            is_busy = time.process_time() - own > _BUSY * (time.perf_counter() - start)
            # Then this process held them back, and collectors will share its work out.
            return size if is_busy and may_collect else players_to_keep(size, gain)
    return Size(1, f"{size.number} did not start side by side")


def _all_join(ticks: Iterator[Tick], count: int, seconds: float) -> bool:
    absent, deadline = set(range(count)), time.monotonic() + seconds
    while absent and time.monotonic() < deadline and not (tick := next(ticks)).lost_players:
        for steps in tick.steps.values():
            absent -= set((steps.agent_id >> PLAYER_SHIFT).tolist())
    return not absent


def _measure(ticks: Iterator[Tick], launch_seconds: float = 0.0) -> Player:
    """All the players together. They are this process's children, with whatever they start."""
    processes = psutil.Process().children(recursive=True)
    rounds, agents = [], 1
    for _ in range(_ROUNDS):
        steps, start, earlier = 0, time.perf_counter(), usage_of(processes).cpu_seconds
        while (seconds := time.perf_counter() - start) < _ROUND_SECONDS:
            rows = sum(map(len, next(ticks).steps.values()))
            steps, agents = steps + rows, max(agents, rows)
        cpu_seconds, size = usage_of(processes)
        rounds.append((steps / seconds, (cpu_seconds - earlier) / seconds))
    speed, busy_cores = max(rounds)
    return Player(max(speed, 1.0), agents, busy_cores, size, launch_seconds)
