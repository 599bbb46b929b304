"""Playing a few steps before training, to see who plays and how fast the game runs."""

import math
import time
from collections.abc import Mapping

from tiltyard.envs.environment import Environment, Steps
from tiltyard.learners.auto.rules import GameFacts

# The fastest round counts, since a game's first steps are slow and a machine may be busy.
_ROUNDS, _TICKS = 4, 4


class Survey:
    def __init__(self, has_time_limit: bool) -> None:
        self._has_time_limit, self._speed = has_time_limit, math.inf
        self._teams: set[int] = set()
        self._grouped: set[str] = set()

    def play(self, game: Environment, players: int) -> None:
        """Reset the game before and after. The steps are always the same, so seeds repeat."""
        speeds = []
        for _ in range(_ROUNDS):
            rows, seconds = 0, 0.0
            for _ in range(_TICKS * players):
                seconds -= time.perf_counter()
                tick = game.receive()
                seconds += time.perf_counter()
                self.see(tick.steps)
                waiting = {k: each for k, each in tick.steps.items() if len(each) > each.ended}
                rows += sum(len(each) - each.ended for each in waiting.values())
                actions = {k: x.idle_actions(game.specs[k].actions) for k, x in waiting.items()}
                seconds -= time.perf_counter()
                game.send(actions)
                seconds += time.perf_counter()
            speeds.append(rows / max(seconds, 1e-9))
        self._speed = max(speeds) or math.inf

    def see(self, steps: Mapping[str, Steps]) -> None:
        for name, each in steps.items():
            self._teams.update([0] if each.team is None else each.team.tolist())
            if each.group_id is not None and each.group_id.any():
                self._grouped.add(name)

    def facts(self, behavior: str, agents: int) -> GameFacts:
        teams, has_groups = max(len(self._teams), 1), behavior in self._grouped
        return GameFacts(agents, teams, has_groups, self._speed, self._has_time_limit)
