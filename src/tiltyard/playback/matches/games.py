"""Telling one team's games apart, and who won each."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from tiltyard.envs.environment import PLAYER_SHIFT, Steps, Tick
from tiltyard.errors import GameError
from tiltyard.playback.playing import is_endless

_Agent = tuple[str, int]  # its behavior and its id


@dataclass(eq=False)
class Game:
    """A group's episode, or that of an agent with no group."""

    group: int
    members: set[_Agent] = field(default_factory=set)  # that have yet to end
    total: float = 0.0  # of their rewards
    last: float = 0.0  # the latest reward that truly ended an episode; 0 after a time-out

    def outcome(self, *, is_zero_sum: bool) -> int:
        """1, 0 or -1. Where one side's gain is the other's loss, the total says who is ahead."""
        decisive = self.total if is_zero_sum else self.last
        return (decisive > 1e-6) - (decisive < -1e-6)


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
        self._games: dict[_Agent, Game] = {}
        self._groups: dict[int, Game] = {}
        self._episodes: dict[_Agent, tuple[float, int]] = {}  # everyone's reward and decisions
        self._is_stuck = False

    def add(self, tick: Tick) -> None:
        for player in tick.lost_players:
            self._drop(player)
        totals: dict[int, list[float]] = defaultdict(list)
        for name, steps in tick.steps.items():
            for row in range(steps.ended):
                self._end((name, int(steps.agent_id[row])), steps, row, totals)
        means = [fmean(each) for each in totals.values()]
        self.is_zero_sum &= abs(sum(means)) <= 1e-4 * sum(map(abs, means))
        if totals:  # only now, since a group may span behaviors
            self.finished += [game for game in self._playing if not game.members]
            self._playing = [game for game in self._playing if game.members]
            self._groups = {key: game for key, game in self._groups.items() if game.members}
        for name, steps in tick.steps.items():
            for row in range(steps.ended, len(steps)):
                self._go_on((name, int(steps.agent_id[row])), steps, row)

    def _end(self, agent: _Agent, steps: Steps, row: int, totals: dict[int, list[float]]) -> None:
        reward = _reward(steps, row)
        if agent not in self._episodes and not reward:
            return  # but a game can be won or lost before one's first turn
        totals[_team(steps, row)].append(self._episodes.pop(agent, (0.0, 0))[0] + reward)
        if _team(steps, row) == self._team:
            game = self._game_of(agent, steps, row)
            del self._games[agent]
            game.members.remove(agent)
            if game in self._playing:
                game.total += reward
                game.last = reward * bool(steps.terminated[row])

    def _go_on(self, agent: _Agent, steps: Steps, row: int) -> None:
        reward, (total, decisions) = _reward(steps, row), self._episodes.get(agent, (0.0, -1))
        self._episodes[agent] = total + reward, decisions + 1
        if (
            _team(steps, row) == self._team
            and (game := self._game_of(agent, steps, row)) in self._playing
        ):
            game.total, game.last = game.total + reward, 0.0
            if decisions + 1 >= self._cap:
                self._cut(game)

    def _game_of(self, agent: _Agent, steps: Steps, row: int) -> Game:
        if agent not in self._games:
            group = 0 if steps.group_id is None else int(steps.group_id[row])
            if (game := self._groups.get(group)) is None:
                game = Game(group)
                if group:
                    self._groups[group] = game
                if len(self.finished) + len(self._playing) < self._size:
                    self._playing.append(game)
            game.members.add(agent)
            self._games[agent] = game
        return self._games[agent]

    def _cut(self, game: Game) -> None:
        self._playing.remove(game)
        self.finished.append(game)
        self.capped, self._is_stuck = self.capped + 1, True
        if is_endless(self.capped, len(self.finished)):
            self._size = len(self.finished) + len(self._playing)

    def _drop(self, player: int) -> None:
        """Its games are replaced by the next to begin."""
        for agent in [each for each in self._episodes if each[1] >> PLAYER_SHIFT == player]:
            del self._episodes[agent]
            if game := self._games.pop(agent, None):
                self._groups.pop(game.group, None)
                self._playing = [each for each in self._playing if each is not game]


def _team(steps: Steps, row: int) -> int:
    return 0 if steps.team is None else int(steps.team[row])


def _reward(steps: Steps, row: int) -> float:
    reward = float(steps.reward[row])
    reward += 0.0 if steps.group_reward is None else float(steps.group_reward[row])
    if not math.isfinite(reward):
        raise GameError(
            f"An agent was given a reward of {reward}. Look for a division by zero in the game."
        )
    return reward
