"""Telling a match's games apart."""

import math
from dataclasses import dataclass, field, replace

from tiltyard.acting.outcomes import Agent, Referee, Side
from tiltyard.envs.environment import PLAYER_SHIFT, Steps, Tick
from tiltyard.errors import GameError
from tiltyard.playback.playing import is_endless


@dataclass(eq=False)
class Game(Side):
    """One side of it."""

    group: int = 0
    decisions: dict[Agent, int] = field(default_factory=dict)  # of members that have yet to end
    has_moved: bool = False


class Games:
    """A team's first games to *begin*. Taking the first to end would favour short ones."""

    def __init__(self, team: int, size: int, cap: int, referee: Referee) -> None:
        self.team, self._size, self._cap, self._referee = team, size, cap, referee
        self.finished: list[Game] = []
        self.capped = 0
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
        self._games: dict[Agent, Game] = {}  # of every team
        self._groups: dict[int, Game] = {}
        self._is_stuck = False

    def add(self, tick: Tick) -> None:
        for player in tick.lost_players:
            self._drop(player)
        for steps in tick.steps.values():
            _require_finite(steps)
            self._referee.see_play(steps.total_reward[steps.ended :])
        ends = [(k, steps, row) for k, steps in tick.steps.items() for row in range(steps.ended)]
        left = [self._leave(*each) for each in ends]
        for (agent, game), (_, steps, row) in zip(left, ends, strict=True):
            if not game.decisions:  # a group may span behaviors
                last = float(steps.total_reward[row])
                game.end(agent, last, terminated=bool(steps.terminated[row]))
        if over := list(dict.fromkeys(game for _, game in left if game.lasts)):
            self._close(over)
        for name, steps in tick.steps.items():
            for row in range(steps.ended, len(steps)):
                agent, game = self._pay(name, steps, row)
                game.decisions[agent] = game.decisions.get(agent, -1) + 1
                game.has_moved = True
        if long := [x for x in self._playing if max(x.decisions.values()) >= self._cap]:
            self._cut(long)

    def _leave(self, name: str, steps: Steps, row: int) -> tuple[Agent, Game]:
        agent, game = self._pay(name, steps, row)  # even one that lost before its first turn
        del self._games[agent]
        game.decisions.pop(agent, None)
        return agent, game

    def _pay(self, name: str, steps: Steps, row: int) -> tuple[Agent, Game]:
        agent = name, int(steps.agent_id[row])
        if (game := self._games.get(agent)) is None:
            group = 0 if steps.group_id is None else int(steps.group_id[row])
            team = 0 if steps.team is None else int(steps.team[row])
            game = self._games[agent] = self._groups.get(group) or self._begin(team, group)
        shared = 0.0 if steps.group_reward is None else float(steps.group_reward[row])
        game.pay(agent, float(steps.reward[row]), shared)
        return agent, game

    def _begin(self, team: int, group: int) -> Game:
        game = Game(team, group=group)
        if group:
            self._groups[group] = game
        if team == self.team and len(self.finished) + len(self._playing) < self._size:
            self._playing.append(game)
        return game

    def _close(self, over: list[Game]) -> None:
        for game in over:
            self._groups.pop(game.group, None)
        if not any(game.has_moved or game.total for game in over):  # Unity may end an episode twice
            self._playing = [game for game in self._playing if game not in over]
            return
        self._referee.compare(over)
        self.finished += [game for game in self._playing if game in over]
        self._playing = [game for game in self._playing if game not in over]

    def _cut(self, games: list[Game]) -> None:
        """They count as they stand, although they play on until the next reset."""
        standing = {game: replace(game) for game in self._games.values()}
        self._referee.compare(list(standing.values()))
        for game in games:
            self._playing.remove(game)
            self.finished.append(standing[game])
            self.capped, self._is_stuck = self.capped + 1, True
            if is_endless(self.capped, len(self.finished)):
                self._size = len(self.finished) + len(self._playing)

    def _drop(self, player: int) -> None:
        """Its games are replaced by the next to begin."""
        for agent in [each for each in self._games if each[1] >> PLAYER_SHIFT == player]:
            self._groups.pop((game := self._games.pop(agent)).group, None)
            self._playing = [each for each in self._playing if each is not game]


def _require_finite(steps: Steps) -> None:
    if wrong := [each for each in steps.total_reward.tolist() if not math.isfinite(each)]:
        raise GameError(
            f"An agent was given a reward of {wrong[0]}. Look for a division by zero in the game."
        )
