"""The suite's games."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from .judges import Player, Scores, in_scene, mean_reward
from .published import connect_four
from .scenes import SCENES

ARENAS = 32  # in a scene
SLOW = 1_000  # steps a second
_PUBLISHED = f"{__package__}.published"


@dataclass(frozen=True)
class Entry:
    kind: str  # what it asks of a learner
    env: str
    judge: Callable[[Player], Scores]
    needs: str | None = None  # a module that only the benchmarks depend on
    options: tuple[str, ...] = ()
    is_aside: bool = False  # it runs only when asked for, to confirm a finished change


def _scene(kind: str, name: str, *options: str) -> Entry:
    agents = f"agents={ARENAS * len(SCENES[name].teams)}"
    return Entry(kind, f"game:{name}", partial(in_scene, SCENES[name]), options=(agents, *options))


def _gym(kind: str, needs: str | None, name: str, episodes: int = 100) -> Entry:
    return Entry(kind, f"gym:{name}", partial(mean_reward, f"gym:{name}", episodes=episodes), needs)


def _popgym(name: str) -> Entry:
    return _gym("memory", "popgym", f"popgym:popgym-{name}-v0")


def _atari(name: str) -> Entry:
    return _gym("cameras", "ale_py", f"{_PUBLISHED}.atari:Atari/{name}-v0", episodes=10)


def _minatar(name: str) -> Entry:
    return _gym("cameras", "minatar", f"{_PUBLISHED}.min_atar:MinAtar/{name}-v1", episodes=60)


def _minigrid(name: str) -> Entry:
    return _gym("rare-rewards", "minigrid", f"minigrid:MiniGrid-{name}", episodes=60)


def _mujoco(name: str) -> Entry:
    return _gym("control", "mujoco", f"{name}-v5", episodes=20)


def _foraging(constructor: str, players: int) -> Entry:
    env = f"pettingzoo:{_PUBLISHED}.foraging:{constructor}"
    return Entry("groups", env, partial(mean_reward, env, players=players), "lbforaging")


def _poker(name: str) -> Entry:
    def judge(model: Player) -> Scores:
        return import_module(f"{_PUBLISHED}.poker").judge(f"{name}_poker", model)

    return Entry("self-play", f"pettingzoo:{_PUBLISHED}.poker:{name}", judge, "pyspiel")


_IN_USE = {
    "pushblock": _scene("control", "pushblock"),
    "hallway": _scene("memory", "hallway"),
    "pyramids": _scene("rare-rewards", "pyramids"),
    "soccer": _scene("self-play", "soccer"),
    "soccer1v1": _scene("self-play", "soccer1v1"),
    "slow-pushblock": _scene("slow", "pushblock", f"rate={SLOW}"),
    "slow-hallway": _scene("slow", "hallway", f"rate={SLOW}"),
    "repeat-previous": _popgym("RepeatPreviousEasy"),
    "pong": _atari("Pong"),
    "breakout": _minatar("Breakout"),
    "space-invaders": _minatar("SpaceInvaders"),
    "door-key": _minigrid("DoorKey-8x8-v0"),
    "multi-room": _minigrid("MultiRoom-N4-S5-v0"),
    "mountain-car": _gym("rare-rewards", None, "MountainCarContinuous-v0", episodes=40),
    "connect-four": Entry("self-play", connect_four.ENV, connect_four.judge, "pygame"),
    "leduc": _poker("leduc"),
    "foraging": _foraging("two_players", 2),
    "ant": _mujoco("Ant"),
    "humanoid": _mujoco("Humanoid"),
    "half-cheetah": _mujoco("HalfCheetah"),
    "walker": _mujoco("Walker2d"),
}
_ASIDE = {
    "count-recall": _popgym("CountRecallEasy"),
    "position-only-cartpole": _popgym("PositionOnlyCartPoleEasy"),
    "pusher": _mujoco("Pusher"),
    "boxing": _atari("Boxing"),
    "asterix": _minatar("Asterix"),
    "freeway": _minatar("Freeway"),
    "seaquest": _minatar("Seaquest"),
    "key-corridor": _minigrid("KeyCorridorS3R2-v0"),
    "unlock-pickup": _minigrid("UnlockPickup-v0"),
    "kuhn": _poker("kuhn"),
    "foraging-3p": _foraging("three_players", 3),
}
GAMES = _IN_USE | {name: replace(each, is_aside=True) for name, each in _ASIDE.items()}
GROUPS = {
    kind: [name for name, each in _IN_USE.items() if each.kind == kind]
    for kind in sorted({each.kind for each in _IN_USE.values()})
} | {"all": list(_IN_USE), "aside": list(_ASIDE)}
