"""Self-play across behaviors: which team learns, and everyone's ratings."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from tiltyard.acting.outcomes import Agent, Referee
from tiltyard.diagnosis.evidence import Team
from tiltyard.envs.environment import Steps
from tiltyard.training.sides import Sides

logger = logging.getLogger(__name__)

RECENT_GAMES = 100
_PATIENCE = 2000  # reports


@dataclass
class Rating:
    """Anything with an ELO rating: a learner, one of its snapshots, or a frozen model."""

    elo: float
    name: str = ""  # only frozen models have one
    # Against it, from the learner's side: totals, and the latest outcomes as -1, 0 and 1.
    losses_draws_wins: list[int] = field(default_factory=lambda: [0, 0, 0])
    recent: list[int] = field(default_factory=list)

    def record(self, outcome: int) -> None:
        self.losses_draws_wins[outcome + 1] += 1
        self.recent = [*self.recent[1 - RECENT_GAMES :], outcome]


def elo_change(rating: float, opponent: float, score: float) -> float:
    """`score` is 1, ½ or 0. K is 1, as in ML-Agents, because every agent's episode counts."""
    return score - 1 / (1 + 10 ** ((opponent - rating) / 400))


def table(opponents: Mapping[str, Rating]) -> str:
    """Each opponent's games from the learner's side."""
    lines = [f"  {'Won':>7} {'Drawn':>7} {'Lost':>7} {f'Won of last {RECENT_GAMES}':>16}      ELO"]
    for label, rated in opponents.items():
        lost, drawn, won = rated.losses_draws_wins
        share = f"{rated.recent.count(1) / len(rated.recent):.0%}" if rated.recent else "-"
        lines.append(f"  {won:7} {drawn:7} {lost:7} {share:>16} {rated.elo:8.1f}  {label}")
    return "\n".join(lines)


class League:
    """One team learns at a time, in the order in which they were first seen."""

    def __init__(self) -> None:
        self.teams: list[int] = []  # the first is learning
        self.opponents: dict[tuple[str, int], Rating] = {}  # who plays each behavior's other teams
        self._endings: dict[int, Team] = {}  # since the run was started or resumed
        self._without_learner = 0  # reports from other teams since the learner's last
        self.sides, self._referee = Sides(), Referee()
        self._outcomes: dict[Agent, int | None] = {}  # of the games that ended last

    @property
    def results(self) -> dict[int, Team]:
        """What each team was paid for its results. A game that is won on points pays for none."""
        return {} if self._referee.is_on_points else self._endings

    def see(self, team: int) -> None:
        """Some agents of `team` have reported."""
        if team not in self.teams:
            self.teams.append(team)
        self._without_learner = 0 if team == self.teams[0] else self._without_learner + 1

    def see_rewards(self, behavior: str, steps: Steps) -> None:
        self._referee.see_play(steps.total_reward[steps.ended :])
        self.sides.add(behavior, steps)

    def judge(self) -> Mapping[Agent, int | None]:
        """Once every behavior has acted: the outcome for each agent that has seen its game end."""
        if sides := self.sides.take_ended():
            referee = self._referee
            referee.compare(sides)
            outcomes = () if referee.is_unsure else referee.outcomes(sides)
            pairs = zip(sides, outcomes, strict=False)
            self._outcomes = {agent: outcome for side, outcome in pairs for agent in side.lasts}
        for side in filter(attrgetter("terminated"), sides):
            team = self._endings.setdefault(side.team, Team())
            team.episodes += 1
            team.wins += side.last > 0
            team.losses += side.last < 0
        return self._outcomes

    def learner_has_left(self) -> bool:
        """Only the learner's steps bring a team change, so without them a run would never end."""
        return self._without_learner > _PATIENCE

    def next_team(self) -> None:
        last = self.teams.pop(0)
        if self.learner_has_left():
            logger.warning("Team %d was learning, but no longer plays. The next takes over.", last)
        else:
            self.teams.append(last)
        self._without_learner = 0
        self.opponents.clear()

    def rate(self, learner: Rating, outcome: int) -> None:
        """`outcome` is -1, 0 or 1."""
        if opponents := list(self.opponents.values()):
            mean = sum(each.elo for each in opponents) / len(opponents)
            change = elo_change(learner.elo, mean, (outcome + 1) / 2)
            learner.elo += change
            for each in opponents:
                each.elo -= change

    def state_dict(self) -> dict[str, Any]:
        return {"teams": self.teams}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.teams = list(state["teams"])
