"""`auto`'s self-play: every team learns, and earlier selves are met by how hard they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.agents import Episodes
from tiltyard.acting.policy import Policy
from tiltyard.acting.seats import Lineup, Seats
from tiltyard.envs.environment import Actions, Steps, Who
from tiltyard.experience.columns import Index
from tiltyard.runs.reporting.statistics import Statistics
from tiltyard.training.league import Rating, elo_change
from tiltyard.training.self_play import SelfPlay, Snapshot

_K = 4  # of the ELO formula. Most games are against itself, and are not rated
_LINEUPS_KEPT = 1_000  # an episode that outlasts so many is not rated


def priorities(ratings: Sequence[Rating]) -> NDArray[np.float64]:
    """The probability of meeting each: its share of recent wins, squared (Vinyals et al. 2019)."""
    # As if each had also drawn four games, so that none is given up for good.
    wins = np.array([1 - sum(each.recent) / (len(each.recent) + 4) for each in ratings]) / 2
    return np.asarray(wins**2 / np.sum(wins**2))


class Matchmaking(SelfPlay):
    """Where ML-Agents' opponent would be a copy of the latest policy, the learner itself plays.

    So it learns every side at once, and forgets none. Opponents keep their ratings for good.
    """

    resets_at_team_change = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        policy_of = partial(Policy, random=self._random, deterministic=self._deterministic)
        frozen = {name: each.policy for name, each in self.frozen.items()}
        self._seats = Seats(self._actor, policy_of, frozen)
        self.lineup = Lineup()
        self._teams: set[int] = set()  # of this behavior
        self._opponent: dict[str, Any] | str | None = None
        self._rated_against: dict[int, list[Rating]] = {}  # by lineup
        self._ended: dict[int, int] = {}  # the lineups of the agents that have just ended

    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        actions = self._seats.act(steps, learner)
        if seen := self._seats.take():
            self.see(*seen)
        return actions

    def see(self, steps: Steps, lineups: Index) -> None:
        """The rows of every team, wherever they were played, as `Seats.take` gives them."""
        league, teams, ended = self._league, steps.teams.tolist(), slice(steps.ended)
        for team in dict.fromkeys(teams):
            league.see(team)
            self._teams.add(team)
        league.see_rewards(self._name, steps)
        self._opponent_steps += len(teams) - teams.count(league.teams[0])
        self._ended = dict(
            zip(steps.agent_id[ended].tolist(), lineups[ended].tolist(), strict=True)
        )

    def advance(self, step: int) -> None:
        super().advance(step)
        # Another behavior may have changed its opponent too.
        opponents, last = [*self._league.opponents.values()], self.lineup.number
        if [*map(id, opponents)] != [*map(id, self._rated_against.get(last, ()))]:
            self._rated_against[last + 1] = opponents
            self._rated_against.pop(last - _LINEUPS_KEPT, None)
            self.lineup = Lineup(last + 1, self._league.teams[0], self._opponent)
            self._seats.load(self.lineup)

    def remove(self, who: Who) -> None:
        super().remove(who)
        self._seats.remove(who)

    def change_team(self) -> None:
        super().change_team()
        self._change_opponents()

    def rate(self, steps: Steps, episodes: Episodes, statistics: Statistics) -> float:
        for agent, outcome, is_first in self._outcomes(steps, episodes):
            if opponents := self._rated_against.get(self._ended[agent], []):
                mean = sum(each.elo for each in opponents) / len(opponents)
                self.rating.elo += _K * elo_change(self.rating.elo, mean, (outcome + 1) / 2)
            self._report(outcome, opponents if is_first else (), statistics)
        return self.rating.elo

    def _change_opponents(self) -> None:
        league, self._opponent = self._league, None
        league.opponents = {k: v for k, v in league.opponents.items() if k[0] != self._name}
        others = self._teams - {*league.teams[:1]}
        if others and not self._meets_latest():
            pool: list[tuple[dict[str, Any] | str, Rating]] = [*self.snapshots]
            pool += [(name, each.rating) for name, each in self.frozen.items()]
            chosen = self._random.choice(len(pool), p=priorities([each[1] for each in pool]))
            self._opponent, rating = pool[chosen]
            league.opponents[self._name, min(others)] = rating

    def _keep(self, snapshot: Snapshot) -> None:
        """The newest, and a uniform sample of all before it."""
        kept, taken = self.snapshots, self._step // max(self._settings.save_steps, 1)
        if len(kept) == kept.maxlen:
            del kept[min(int(self._random.integers(max(taken, 1))), len(kept) - 1)]
        kept.append(snapshot)
