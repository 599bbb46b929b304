"""What is recorded of play."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.playtesting.games.game import Action, Moves
from tiltyard.playtesting.observed import Array
from tiltyard.specs import Floats

# An action in which the trained policy fills in each None. None alone leaves it all to the policy.
Wish = Sequence[int | float | None] | None
# The agent plays as it was trained to, or it explores: from a new start, or after a return.
Role = Literal["trained", "fresh", "returned"]
Mask = NDArray[np.bool_] | None  # [choices]


@dataclass(slots=True)
class Trial:
    """The game from one start. Its seed and actions are all that a replay needs."""

    seed: int
    actions: list[Moves] = field(default_factory=list)  # for each tick


@dataclass(slots=True, eq=False)
class Route:
    """How one agent went through one episode, so that it can go that way again."""

    seed: int
    # The routes of the trial's agents, by their behavior, id and first tick.
    others: dict[tuple[str, int, int], "Route"]
    ticks: list[int] = field(default_factory=list)  # of the trial, for each step
    digests: list[int] = field(default_factory=list)  # of the observations
    wishes: list[Wish] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)


class Target(NamedTuple):
    """A place to return to."""

    route: Route
    steps: int
    is_retry: bool = False  # with another seed, to see whether a reward was luck


class Draw(NamedTuple):
    """An action that was drawn at random, whatever had happened before."""

    step: int
    action: Action
    mask: Mask


@dataclass(slots=True, eq=False)
class Episode:
    agent: int
    trial: Trial
    route: Route
    role: Role
    target: Target | None
    plan: Iterator[Wish] = field(init=False)
    values: list[Floats] = field(default_factory=list)  # observed at each step
    rewards: list[float] = field(default_factory=list)  # that came with those
    mask: Mask = None  # for the next action
    draws: list[Draw] = field(default_factory=list)
    still: int = 0  # steps since the state last changed
    probed: int = 0  # how many of those tried to change it
    has_tried_all: bool = False  # every choice, in that time
    is_spent: bool = False  # it has explored for as long as it was meant to
    ending: Literal["terminated", "truncated"] | None = None

    @property
    def steps(self) -> int:
        return len(self.values) - 1

    def table(self) -> Array:
        """[steps + 1, values + 2]: the observed values, then the reward so far and the step."""
        earned, steps = np.cumsum(self.rewards), np.arange(len(self.values))
        return np.column_stack([np.array(self.values, np.float64), earned, steps])
