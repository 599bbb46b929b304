"""What play-testing needs of a game."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Steps
from tiltyard.specs import ActionSpec, BehaviorSpec

Action = list[int | float]  # the continuous values, and then a choice for each branch
Moves = dict[str, list[Action]]  # by behavior, for each waiting agent
Bounds = NDArray[np.float64]  # [2, values] the lows and the highs, or infinity

HANG, CRASH = "hang", "crash"  # how their keys begin

_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\[[^]]*]|0x[\da-f]+|-?\d[\d.]*(e[-+]?\d+)?")
_LONGEST_MESSAGE = 300


class Fault(NamedTuple):
    """Something that the game itself says is wrong."""

    key: str  # the same for like faults
    message: str
    details: str = ""  # such as a stack trace
    kind: str = "game_error"
    seconds: float = 0.0  # that were waited for an answer


class Outcome(NamedTuple):
    steps: Mapping[str, Steps] | None  # None if the game has to be started again
    faults: Sequence[Fault] = ()


class Game(Protocol):
    restarts_quickly: bool  # so that each episode can have a seed of its own
    patience: float  # seconds, after which a step counts as a hang

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]: ...

    def declared(self, behavior: str) -> Sequence[Bounds | None]:
        """The range that the game declares for each sensor's values."""

    def start(self, seed: int) -> Outcome: ...

    def step(self, moves: Moves) -> Outcome: ...

    def close(self) -> None:
        """The next `start` opens a new copy of the game, with nothing left over in it."""


def error(text: str, place: str, details: str) -> Fault:
    """Errors are alike if they arise in one place, and differ only in their numbers and names."""
    text = text.strip().partition("\n")[0][:_LONGEST_MESSAGE]
    message = f"{text.rstrip('.')} (in {place})." if place else text
    return Fault(f"{place}: {_PARTICULARS.sub('#', text)}", message, details)


def hang(seconds: float, details: str) -> Fault:
    advice = "If a step may take that long, raise --timeout-wait."
    message = f"The game hung: it gave no answer for {seconds:.3g} s. {advice}"
    return Fault(HANG, message, details, seconds=seconds)


def crash(event: str, details: str) -> Fault:
    return Fault(f"{CRASH}: {event}", f"The game crashed: it {event}.", details)


def fits(action: Action, spec: ActionSpec) -> bool:
    choices = zip(action[spec.continuous :], spec.branches, strict=False)
    is_whole = len(action) == spec.count and math.isfinite(sum(action))
    return is_whole and all(0 <= choice < size for choice, size in choices)


def as_actions(moves: Moves, specs: Mapping[str, BehaviorSpec]) -> dict[str, Actions]:
    actions = {}
    for name, rows in moves.items():
        table, split = np.array(rows), specs[name].actions.continuous
        parts: Any = table[:, :split].astype(np.float32), table[:, split:].astype(np.int64)
        actions[name] = Actions(*parts)
    return actions


def drawn_from(parameters: Mapping[str, Sampler], seed: int) -> dict[str, Sampler]:
    """So that one seed is all that a replay needs."""
    return {
        name: sampler.model_copy(update={"seed": (seed + index) % 2**31})
        for index, (name, sampler) in enumerate(parameters.items())
    }
