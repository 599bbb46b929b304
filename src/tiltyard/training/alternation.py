"""ML-Agents' self-play: the teams learn in turn, against recent snapshots drawn uniformly."""

import copy
from collections.abc import Callable
from typing import Any

from tiltyard.acting.agents import Episodes
from tiltyard.acting.policy import AnyPolicy, Policy, PolicyRunner
from tiltyard.acting.teams import by_team
from tiltyard.envs.environment import Actions, Steps, Who
from tiltyard.networks.actor import Actor
from tiltyard.runs.reporting.statistics import Statistics
from tiltyard.training.self_play import Frozen, SelfPlay, Snapshot


class Alternation(SelfPlay):
    resets_at_team_change = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._runners: dict[int, PolicyRunner] = {}  # by team
        self._copies: dict[int, tuple[Actor, Policy]] = {}  # which snapshots are loaded into

    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        def answer(team: int, part: Steps) -> Actions | None:
            self._league.see(team)
            return learner(part) if team == self._league.teams[0] else self._oppose(team, part)

        self._league.see_rewards(self._name, steps)
        return by_team(steps, self._actor.spec.actions, answer)

    def remove(self, who: Who) -> None:
        super().remove(who)
        for runner in self._runners.values():
            runner.agents.remove(who)

    def change_team(self) -> None:
        super().change_team()
        self._runners.clear()

    def rate(self, steps: Steps, episodes: Episodes, statistics: Statistics) -> float:
        for _, outcome, is_first in self._outcomes(steps, episodes):
            self._league.rate(self.rating, outcome)
            self._report(outcome, self._league.opponents.values() if is_first else (), statistics)
        return self.rating.elo

    def _oppose(self, team: int, steps: Steps) -> Actions | None:
        if team not in self._runners:
            self._swap(team)
        runner = self._runners[team]
        before = runner.steps_taken
        actions, _ = runner.answer(steps)
        self._opponent_steps += runner.steps_taken - before
        return actions

    def _change_opponents(self) -> None:
        for team in self._runners:
            self._swap(team)

    def _swap(self, team: int) -> None:
        random = self._random
        pool: list[Snapshot | Frozen] = [*self.snapshots, *self.frozen.values()]
        if self._meets_latest():
            opponent: Snapshot | Frozen = Snapshot(self._actor.state_dict(), self.rating)
        else:
            opponent = pool[random.integers(len(pool))]
        self._league.opponents[self._name, team] = opponent.rating

        policy = opponent.policy if isinstance(opponent, Frozen) else self._load(team, opponent)
        runner = self._runners.get(team)
        if runner and runner.policy.memory_size == policy.memory_size:
            runner.policy = policy  # its agents are in mid-episode, and keep their memories
        else:
            self._runners[team] = PolicyRunner(policy)

    def _load(self, team: int, snapshot: Snapshot) -> AnyPolicy:
        if team not in self._copies:
            actor = copy.deepcopy(self._actor)
            self._copies[team] = actor, Policy(actor, self._random, self._deterministic)
        actor, policy = self._copies[team]
        actor.load_state_dict(snapshot.weights)
        policy.refresh()
        return policy
