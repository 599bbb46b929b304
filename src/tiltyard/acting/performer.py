"""A policy that plays without learning."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.agents import AgentTable, Episodes
from tiltyard.acting.policy import Decision
from tiltyard.acting.runtime import Floats
from tiltyard.envs.environment import Actions, Steps


class AnyPolicy(Protocol):
    memory_size: int

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision: ...


def decide(policy: AnyPolicy, steps: Steps, memory: Floats) -> Decision | None:
    """Act for the waiting rows, if there are any. `memory` has a row for each row of `steps`."""
    ended = steps.ended
    if ended == len(memory):
        return None
    mask = None if steps.action_mask is None else steps.action_mask[ended:]
    return policy.act([sensor[ended:] for sensor in steps.observations], mask, memory[ended:])


class PolicyRunner:
    """Keeps each agent's memory and score."""

    def __init__(self, policy: AnyPolicy) -> None:
        self.policy = policy
        self.roster = AgentTable(policy.memory_size)
        self.steps_taken = 0

    def answer(self, steps: Steps) -> tuple[Actions | None, Episodes | None]:
        seats = self.roster.seat(steps)
        decision = decide(self.policy, steps, self.roster.memory.array[seats])
        if decision:
            self.roster.memory.array[seats[steps.ended :]] = decision.memory
        taken, episodes = self.roster.tally(seats, steps)
        self.steps_taken += taken
        return decision.actions if decision else None, episodes
