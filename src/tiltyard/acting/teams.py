"""Letting each team of one behavior be played by a policy of its own."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from tiltyard.envs.environment import Actions, Steps, Who
from tiltyard.specs import ActionSpec

Label = TypeVar("Label", bound=Hashable)


class Opponents(Protocol):
    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        """Answer for every team. `learner` acts for the one that is learning."""

    def remove(self, who: Who) -> None: ...


def by_team(
    steps: Steps, spec: ActionSpec, answer_for: Callable[[int, Steps], Actions | None]
) -> Actions:
    return by_label(steps, steps.teams.tolist(), spec, answer_for)


def by_label(
    steps: Steps,
    labels: Sequence[Label],  # one for each row
    spec: ActionSpec,
    answer_for: Callable[[Label, Steps], Actions | None],
) -> Actions:
    """Joins the answers to each label's rows."""
    waiting = len(steps) - steps.ended
    actions = Actions(
        np.empty((waiting, spec.continuous), np.float32),
        np.empty((waiting, len(spec.branches)), np.int64),
    )
    column = np.array(labels)
    for label in dict.fromkeys(labels):
        rows = np.flatnonzero(column == label)
        if answer := answer_for(label, part := steps.take(rows)):
            rows = rows[part.ended :] - steps.ended
            actions.continuous[rows] = answer.continuous
            actions.discrete[rows] = answer.discrete
    return actions
