"""Telling a match's games apart, and who won each."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from tiltyard.envs.environment import PLAYER_SHIFT, Steps, Tick
from tiltyard.errors import GameError
from tiltyard.playback.playing import is_endless

_Agent = tuple[str, int]  # its behavior and its id


@dataclass(eq=False)
class Game:
    """One side of it: a group's episode, or that of an agent with no group."""

    team: int
    group: int
    decisions: dict[_Agent, int] = field(default_factory=dict)  # of members that have yet to end
    totals: dict[_Agent, float] = field(default_factory=dict)  # of every member's rewards
    has_moved: bool = False
    last: float = 0.0  # the reward that ended its last episode; 0 after a time-out
    lasts_against: float = 0.0  # the same for its opponents, if they ended with it

    @property
    def total(self) -> float:
        return fmean(self.totals.values())

    def outcome(self, *, is_zero_sum: bool) -> int:
        """1, 0 or -1. Where one side's gain is the other's loss, the total says who is ahead."""
        lead = self.total if is_zero_sum else self.last - self.lasts_against
        return (lead > 1e-6) - (lead < -1e-6)


class Games:
    """A team's first games to *begin*. Taking the first to end would favour short ones."""

    def __init__(self, team: int, size: int, cap: int) -> None:
        self._team, self._size, self._cap = team, size, cap
        self.finished: list[Game] = []
        self.capped = 0
        self.is_zero_sum = True  # so far
        self._playing: list[Game] = []  # those that count
        self.restart()

    @property
    def is_complete(self) -> bool:
        return len(self.finished) == self._size

    @property
    def needs_reset(self) -> bool:
        return self._is_stuck and not self._playing

    @property
    def is_waiting(self) -> bool:
        return not self._playing

    def restart(self) -> None:
        self._games: dict[_Agent, Game] = {}  # of every team
        self._groups: dict[int, Game] = {}
        self._rewards: dict[str, list[float]] = {}  # of the newest tick, by behavior and row
        self._is_stuck = False

    def add(self, tick: Tick) -> None:
        for player in tick.lost_players:
            self._drop(player)
        self._rewards = {name: _finite_rewards(steps) for name, steps in tick.steps.items()}
        ends = ((k, steps, row) for k, steps in tick.steps.items() for row in range(steps.ended))
        touched = dict.fromkeys(self._end(*each) for each in ends)
        if over := [game for game in touched if not game.decisions]:  # a group may span behaviors
            self._close(over)
        for name, steps in tick.steps.items():
            for row in range(steps.ended, len(steps)):
                agent, game = self._pay(name, steps, row)
                game.decisions[agent] = game.decisions.get(agent, -1) + 1
                game.has_moved = True
        for game in [x for x in self._playing if max(x.decisions.values()) >= self._cap]:
            self._cut(game)

    def _end(self, name: str, steps: Steps, row: int) -> Game:
        agent, game = self._pay(name, steps, row)  # even one that lost before its first turn
        del self._games[agent]
        game.decisions.pop(agent, None)
        game.last = self._rewards[name][row] * bool(steps.terminated[row])
        return game

    def _pay(self, name: str, steps: Steps, row: int) -> tuple[_Agent, Game]:
        agent = name, int(steps.agent_id[row])
        if (game := self._games.get(agent)) is None:
            group = 0 if steps.group_id is None else int(steps.group_id[row])
            team = 0 if steps.team is None else int(steps.team[row])
            game = self._games[agent] = self._groups.get(group) or self._begin(team, group)
        game.totals[agent] = game.totals.get(agent, 0.0) + self._rewards[name][row]
        return agent, game

    def _begin(self, team: int, group: int) -> Game:
        game = Game(team, group)
        if group:
            self._groups[group] = game
        if team == self._team and len(self.finished) + len(self._playing) < self._size:
            self._playing.append(game)
        return game

    def _close(self, over: list[Game]) -> None:
        """Nothing says who met whom. The best-paid of one side are taken to have met the worst."""
        for game in over:
            self._groups.pop(game.group, None)
        if not any(game.has_moved or game.total for game in over):  # Unity may end an episode twice
            self._playing = [game for game in self._playing if game not in over]
            return
        self._check_sum(over)
        teams = _by_team(over)
        own = teams.pop(self._team, [])
        rivals = [[game.last for game in each] for each in teams.values() if len(each) == len(own)]
        against = list(map(fmean, zip(*rivals, strict=True)))
        in_order = dict(zip(own, against, strict=False))  # the order of the rows breaks ties
        own.sort(key=lambda game: (game.last, -in_order.get(game, 0.0)))
        for game, last in zip(own, sorted(against, reverse=True), strict=False):
            game.lasts_against = last
        self.finished += [game for game in self._playing if game in over]
        self._playing = [game for game in self._playing if game not in over]

    def _cut(self, game: Game) -> None:
        self._check_sum(dict.fromkeys(self._games.values()))
        self._playing.remove(game)
        self.finished.append(Game(game.team, game.group, totals=dict(game.totals)))
        self.capped, self._is_stuck = self.capped + 1, True
        if is_endless(self.capped, len(self.finished)):
            self._size = len(self.finished) + len(self._playing)

    def _check_sum(self, games: Iterable[Game]) -> None:
        means = [fmean(game.total for game in each) for each in _by_team(games).values()]
        self.is_zero_sum &= abs(sum(means)) <= 1e-4 * sum(map(abs, means))

    def _drop(self, player: int) -> None:
        """Its games are replaced by the next to begin."""
        for agent in [each for each in self._games if each[1] >> PLAYER_SHIFT == player]:
            self._groups.pop((game := self._games.pop(agent)).group, None)
            self._playing = [each for each in self._playing if each is not game]


def _by_team(games: Iterable[Game]) -> dict[int, list[Game]]:
    teams = defaultdict(list)
    for game in games:
        teams[game.team].append(game)
    return teams


def _finite_rewards(steps: Steps) -> list[float]:
    rewards: list[float] = steps.total_reward.tolist()
    if wrong := [each for each in rewards if not math.isfinite(each)]:
        raise GameError(
            f"An agent was given a reward of {wrong[0]}. Look for a division by zero in the game."
        )
    return rewards
