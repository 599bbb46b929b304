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
from tiltyard.system.machine import free_memory, usable_cores

logger = logging.getLogger(__name__)

_BUSY = 0.8  # of a core
_ROUNDS, _ROUND_SECONDS = 3, 0.25  # the fastest counts, since a game's first steps are slow


def fit_players(
    settings: Settings, game: UnityEnvironment, *, is_seeded: bool, may_collect: bool = False
) -> Settings:
    """Give `game`, which has one player, as many as suit the machine. Reset it afterwards."""
    if is_seeded:
        size = Size(1, "a run with several does not repeat for its --seed")
    elif settings.env_settings.base_port is not None:
        size = Size(1, "the ports after --base-port may be meant for others")
    elif settings.engine_settings.no_graphics_monitor:
        size = Size(1, "--no-graphics-monitor would leave the cameras of others blank")
    else:
        size = Size(1, "the game closed")
        with suppress(GameClosed):  # the run meets the same, and has its own handling of it
            size = _try_players(settings, game, may_collect)
        game.set_players(size.number)
    players = "one player" if size.number == 1 else f"{size.number} players"
    logger.info("Running %s, since %s. --num-envs overrules that.", players, size.reason)
    return settings.replacing("env_settings", num_envs=size.number)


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
        steps, start, (earlier, _) = 0, time.perf_counter(), _usage(processes)
        while (seconds := time.perf_counter() - start) < _ROUND_SECONDS:
            rows = sum(map(len, next(ticks).steps.values()))
            steps, agents = steps + rows, max(agents, rows)
        cpu_seconds, size = _usage(processes)
        rounds.append((steps / seconds, (cpu_seconds - earlier) / seconds))
    speed, busy_cores = max(rounds)
    return Player(max(speed, 1.0), agents, busy_cores, size, launch_seconds)


def _usage(processes: list[psutil.Process]) -> tuple[float, int]:
    """Their processor seconds so far, and their bytes of memory."""
    seconds, size = 0.0, 0
    for each in processes:
        with suppress(psutil.Error):
            times = each.cpu_times()
            seconds, size = seconds + times.user + times.system, size + each.memory_info().rss
    return seconds, size
