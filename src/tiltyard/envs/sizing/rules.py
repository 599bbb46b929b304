"""How many copies, workers, collectors and players to run, as pure functions of what was measured.

docs/faster.md describes them.
"""

import math
from functools import partial
from typing import NamedTuple

_SHARE_OF_MEMORY = 0.5  # of what is free. The rest is for the learner and the user.
_ENOUGH_STEPS = 10_000  # a second. Beyond this, learning takes longer than playing does.
_MOST_AGENTS = 128  # in a Python game, unless it is slow. With more, updates grow rarer.
_MOST_PLAYERS, _MOST_PLAYERS_AGENTS = 64, 1_024
_PLAYERS_EACH, _TORCH_BYTES = 3, 250e6  # of a collector
# Seconds that workers add to a tick: for the trainer to handle each one's messages, and to wake up.
_MESSAGE, _WAKING = 0.1e-3, 0.3e-3
_LEAST_SAVING = 2e-3  # seconds of a tick, below which acting and learning hide the gain


class Machine(NamedTuple):
    cores: int
    free_bytes: int

    @property
    def spare_cores(self) -> int:
        """One in eight is left to the user, unless there are only two."""
        return self.cores if self.cores <= 2 else self.cores - math.ceil(self.cores / 8)

    @property
    def spare_bytes(self) -> float:
        return _SHARE_OF_MEMORY * self.free_bytes


class PythonGame(NamedTuple):
    """One copy of it."""

    step_seconds: float
    agents: int = 1  # that decide at each step
    has_images: bool = False
    copy_bytes: int = 0
    process_bytes: int = 0  # of a worker, before it opens any copy


class Player(NamedTuple):
    """One player of a build, as it runs alone."""

    steps_per_second: float
    agents: int
    busy_cores: float
    bytes: int
    launch_seconds: float


class Size(NamedTuple):
    number: int
    reason: str  # completes "..., since"


def copies_for(game: PythonGame, machine: Machine, usual: int, cores: int) -> Size:
    """`usual` copies suit the learner, and `cores` may step them."""
    size = Size(usual, "acting for many costs little more than for one")
    if game.has_images and cores >= 4:
        size = Size(usual * (cores // 2), f"images are best taken in batches, from {cores} cores")
    if size.number * game.agents > _MOST_AGENTS:
        reason = f"each has {game.agents} agents" if game.agents > 1 else size.reason
        size = Size(max(_MOST_AGENTS // game.agents, 1), reason)
    busy = min(math.ceil(game.step_seconds * _ENOUGH_STEPS / game.agents), cores)
    # Equal shares, since a tick waits for the largest.
    if busy > size.number or (busy == cores and size.number % busy):
        size = Size(busy * max(round(size.number / busy), 1), f"it can keep {busy} cores busy")
    if size.number * game.copy_bytes > machine.spare_bytes:
        # A power of two, so that small changes in free memory seldom change a seeded run.
        fitting = 2 ** int(math.log2(max(machine.spare_bytes / game.copy_bytes, 1)))
        size = Size(fitting, f"each takes {_megabytes(game.copy_bytes)}")
    return size


def tick_seconds(game: PythonGame, copies: int, workers: int) -> float:
    if not workers:
        return copies * game.step_seconds
    return math.ceil(copies / workers) * game.step_seconds + workers * _MESSAGE + _WAKING


def workers_for(game: PythonGame, machine: Machine, copies: int) -> int:
    """The fewest that come close to the quickest tick, or 0 if they would gain little."""
    tick = partial(tick_seconds, game, copies)
    room = (machine.spare_bytes - copies * game.copy_bytes) / max(game.process_bytes, 1)
    counts = range(2, min(machine.spare_cores, copies, int(room)) + 1)
    alone = tick(0)
    quickest = min(map(tick, counts), default=alone)
    if alone - quickest < max(alone / 4, _LEAST_SAVING):
        return 0
    return next(count for count in counts if tick(count) <= 1.1 * quickest)


def collectors_for(game: PythonGame, machine: Machine, copies: int, workers: int) -> int:
    """In place of that many workers. Acting on images is worth cores even if the game is quick."""
    wanted = copies if game.has_images and machine.spare_cores > 2 else workers
    room = (machine.spare_bytes - copies * game.copy_bytes) / (game.process_bytes + _TORCH_BYTES)
    return max(min(wanted, machine.spare_cores - 1, int(room)), 0)


def collectors_for_players(players: int, machine: Machine) -> int:
    """One serves a few players, since it is idle while they simulate."""
    most = max(machine.spare_cores // _PLAYERS_EACH, int(machine.cores > 1))
    return min(math.ceil(players / _PLAYERS_EACH), most, int(machine.spare_bytes / _TORCH_BYTES))


def players_to_try(player: Player, machine: Machine, seconds: float) -> Size:
    """`seconds` is how long the run would play with that one player."""
    if seconds < max(5 * player.launch_seconds, 20):
        return Size(1, "the run is too short to repay launching more")
    cores, busy = max(machine.spare_cores - 1, 1), max(player.busy_cores, 0.25)
    limits = [
        Size(
            round(cores / busy),
            f"each keeps {player.busy_cores:.1f} cores busy, and {machine.cores - cores} of the "
            f"{machine.cores} are left to the trainer and to you",
        ),
        Size(
            1 + int(machine.spare_bytes / max(player.bytes, 1)),
            f"each takes {_megabytes(player.bytes)}, and {_megabytes(machine.free_bytes)} are free",
        ),
        Size(_MOST_PLAYERS_AGENTS // player.agents, f"each has {player.agents} agents"),
        Size(_MOST_PLAYERS, "one trainer can serve no more"),
    ]
    count, reason = min(limits, key=lambda each: each.number)
    return Size(max(count, 1), reason)


def players_to_keep(tried: Size, gain: float) -> Size:
    """`gain` is the speed of all that were tried, as a multiple of the speed of one.

    It falls short if they share something other than cores, such as a GPU or the trainer itself.
    """
    if gain >= max(0.6 * tried.number, 1.25):
        return tried
    count = min(math.ceil(gain / 0.75), tried.number) if gain >= 1.25 else 1
    return Size(count, f"{tried.number} together were only {gain:.1f} times as fast as one")


def _megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"
