"""Letting each team of one behavior be played by a policy of its own."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tiltyard.acting.agents import Who
from tiltyard.envs.environment import Actions, Steps
from tiltyard.specs import ActionSpec


class Opponents(Protocol):
    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        """Answer for every team. `learner` acts for the one that is learning."""

    def remove(self, who: Who) -> None: ...


def by_team(
    steps: Steps, spec: ActionSpec, answer_for: Callable[[int, Steps], Actions | None]
) -> Actions:
    """Joins the answers to each team's rows."""
    waiting = len(steps) - steps.ended
    actions = Actions(
        np.empty((waiting, spec.continuous), np.float32),
        np.empty((waiting, len(spec.branches)), np.int64),
    )
    teams = np.zeros(len(steps), np.int64) if steps.team is None else steps.team
    for team in dict.fromkeys(teams.tolist()):
        rows = np.flatnonzero(teams == team)
        if answer := answer_for(team, part := steps.take(rows)):
            rows = rows[part.ended :] - steps.ended
            actions.continuous[rows] = answer.continuous
            actions.discrete[rows] = answer.discrete
    return actions
