"""Playing the game to gather observations, each with a teacher's advice."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.agents import AgentTable
from tiltyard.envs.environment import Actions, Steps
from tiltyard.experience.columns import Index
from tiltyard.specs import ActionSpec, BehaviorSpec, Mask
from tiltyard.transfer.teacher import Advice, Advisor, Teacher


@dataclass(frozen=True)
class TeacherSteps:
    """Episodes, or parts of them, end to end. Memory starts empty in each."""

    observations: list[NDArray[Any]]
    mask: Mask
    advice: Advice
    lengths: Index

    def __len__(self) -> int:
        return len(self.mask)

    def __add__(self, other: "TeacherSteps") -> "TeacherSteps":
        *observations, mask, quantiles, probabilities, lengths = (
            np.concatenate(pair) for pair in zip(self._columns(), other._columns(), strict=True)
        )
        return TeacherSteps(observations, mask, Advice(quantiles, probabilities), lengths)

    def _columns(self) -> list[NDArray[Any]]:
        return [*self.observations, self.mask, *self.advice, self.lengths]


class TeacherRunner:
    """The teacher acts, unless there is a `student`, whose mistakes it is then asked about."""

    def __init__(
        self,
        spec: BehaviorSpec,
        teacher: Teacher,
        random: np.random.Generator,
        student: Advisor | None = None,
    ) -> None:
        self._actions, self._random = spec.actions, random
        self._teacher, self._student = teacher, student
        self._agents = AgentTable(teacher.memory_size + (student.memory_size if student else 0))
        self._held: list[tuple[NDArray[Any], ...]] = []
        self.rows = 0

    def answer(self, steps: Steps) -> Actions | None:
        agents, teacher = self._agents, self._teacher
        slots = agents.assign(steps)
        agents.tally(slots, steps)
        if not len(slots := slots[steps.ended :]):
            return None
        seen, mask = waiting(steps, self._actions)
        own, other = np.split(agents.memory.array[slots], [teacher.memory_size], axis=1)
        advice, own = teacher.advise(seen, mask, own)
        episodes = agents.episode.array[slots] << 32 | slots  # those that begin together share one
        self._held.append((episodes, *seen, mask, *advice))
        self.rows += len(slots)
        if self._student:
            advice, other = self._student.advise(seen, mask, other)
            advice = Advice(
                advice.quantiles * teacher.knows_continuous[:, None],
                advice.probabilities * teacher.knows_choice,
            )
        agents.memory.array[slots] = np.hstack([own, other])
        return drawn(advice, mask, self._actions, self._random)

    def forget(self, player: int | None) -> None:
        """One player's agents, or all, have vanished."""
        self._agents.remove(player)

    def steps(self) -> TeacherSteps:
        episodes, *columns = map(np.concatenate, zip(*self._held, strict=True))
        order = np.argsort(episodes, kind="stable")
        *observations, mask, quantiles, probabilities = (column[order] for column in columns)
        lengths = np.unique(episodes, return_counts=True)[1]
        return TeacherSteps(observations, mask, Advice(quantiles, probabilities), lengths)


def bytes_per_row(spec: BehaviorSpec) -> int:
    return sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in spec.sensors)


def waiting(steps: Steps, spec: ActionSpec) -> tuple[list[NDArray[Any]], Mask]:
    """What the agents that wait for an action see, and what they may choose."""
    seen = [np.nan_to_num(x[steps.ended :], posinf=0, neginf=0) for x in steps.observations]
    return seen, steps.choosable(spec)


def drawn(advice: Advice, mask: Mask, spec: ActionSpec, random: np.random.Generator) -> Actions:
    """Where no allowed choice has any probability, it takes the first that is allowed."""
    low, middle, high = np.moveaxis(advice.quantiles, 2, 0)
    noise = random.standard_normal(middle.shape, np.float32)
    continuous = spec.to_bounds((middle + noise * (high - low) / 2).clip(-1, 1))
    # Dividing by exponential noise makes the greatest a draw.
    scores = np.where(mask, advice.probabilities / random.exponential(size=mask.shape), -1)
    return Actions(continuous, spec.best_choices(scores))
