"""The acting half of `auto`'s self-play: who plays each agent, for a whole episode."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tiltyard.acting.agents import among
from tiltyard.acting.policy import AnyPolicy, Policy, PolicyRunner
from tiltyard.acting.scripts import Script
from tiltyard.acting.teams import by_label
from tiltyard.envs.environment import Actions, Steps, Who
from tiltyard.experience.columns import Index
from tiltyard.networks.actor import Actor

UNRATED = -1


class Lineup(NamedTuple):
    """For the episodes that begin from now on. Without an opponent the learner plays every team."""

    number: int = UNRATED
    team: int | None = None  # the learner's, or else the first that reports
    opponent: dict[str, Any] | str | None = None  # a snapshot, or a frozen one's name


class _Seat(NamedTuple):
    runner: PolicyRunner | None = None  # None for the learner
    lineup: int = UNRATED  # for the learner's own team


class Seats:
    def __init__(
        self,
        actor: Actor,
        policy_of: Callable[[Actor], Policy],
        frozen: Mapping[str, AnyPolicy | Script],
    ) -> None:
        self._actor, self._policy_of, self._frozen = actor, policy_of, frozen
        self._lineup, self._seats = Lineup(), dict[int, _Seat]()
        self._opponent: PolicyRunner | None = None
        self._seen: tuple[Steps, Index] | None = None

    def load(self, lineup: Lineup) -> None:
        if (opponent := lineup.opponent) is None:
            self._opponent = None
        elif isinstance(opponent, str):
            self._opponent = PolicyRunner(self._frozen[opponent])
        elif opponent is not self._lineup.opponent:
            (actor := copy.deepcopy(self._actor)).load_state_dict(opponent)
            self._opponent = PolicyRunner(self._policy_of(actor))
        self._lineup = lineup

    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        agents, teams, ended = steps.agent_id.tolist(), steps.teams.tolist(), steps.ended
        if self._lineup.team is None:
            self._lineup = self._lineup._replace(team=teams[0])
        ours, theirs = _Seat(None, self._lineup.number), _Seat(self._opponent)
        seats = [self._seats.pop(agent, _Seat()) for agent in agents[:ended]]
        for agent, team in zip(agents[ended:], teams[ended:], strict=True):
            seats.append(
                self._seats.setdefault(agent, ours if team == self._lineup.team else theirs)
            )
        self._seen = steps, np.array([seat.lineup for seat in seats], np.int64)

        def answer(runner: PolicyRunner | None, part: Steps) -> Actions | None:
            return runner.answer(part)[0] if runner else learner(part)

        return by_label(steps, [seat.runner for seat in seats], self._actor.spec.actions, answer)

    def take(self) -> tuple[Steps, Index] | None:
        """The steps of the last `act`, with the number of each row's lineup."""
        seen, self._seen = self._seen, None
        return seen

    def remove(self, who: Who) -> None:
        for agent in among(who, self._seats):
            if runner := self._seats.pop(agent).runner:
                runner.agents.remove({agent})
