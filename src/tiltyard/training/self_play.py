"""One behavior under self-play: its learning team goes to the trainer, the rest to opponents."""

import copy
import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiltyard.acting.agents import Episodes, Who
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.performer import AnyPolicy, PolicyRunner
from tiltyard.acting.policy import Policy
from tiltyard.config.sections.behavior import SelfPlaySettings
from tiltyard.envs.environment import Actions, Steps
from tiltyard.networks.actor import Actor
from tiltyard.runs.reporting.statistics import ELO
from tiltyard.training.league import League, Rating
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    weights: dict[str, Any]
    rating: Rating


class Frozen(NamedTuple):
    policy: FrozenPolicy
    rating: Rating


class SelfPlay:
    def __init__(self, trainer: Trainer, settings: SelfPlaySettings, league: League) -> None:
        self._trainer, self._settings, self._league = trainer, settings, league
        self.rating = Rating(settings.initial_elo)
        self.snapshots = deque([self._snapshot()], maxlen=settings.window)
        spec = trainer.actor.spec
        self.frozen = {
            path: Frozen(
                FrozenPolicy(Path(path), spec, trainer.random), Rating(settings.initial_elo, path)
            )
            for path in settings.opponents
        }
        self._performers: dict[int, PolicyRunner] = {}  # by team
        self._stand_ins: dict[int, tuple[Actor, Policy]] = {}  # which snapshots are loaded into
        self._learning_steps: Steps | None = None
        self._opponent_steps = 0  # since the last swap
        self._last_save = self._last_team_change = trainer.step

    @property
    def wants_team_change(self) -> bool:
        return self._trainer.step - self._last_team_change > self._settings.team_change

    def decide(self, steps: Steps) -> Actions:
        spec, waiting = self._trainer.actor.spec.actions, len(steps) - steps.ended
        actions = Actions(
            np.empty((waiting, spec.continuous), np.float32),
            np.empty((waiting, len(spec.branches)), np.int64),
        )
        teams = np.zeros(len(steps), np.int64) if steps.team is None else steps.team
        for team in dict.fromkeys(teams.tolist()):
            self._league.see(team)
            rows = np.flatnonzero(teams == team)
            part = steps.take(rows)
            if answer := self._answer(team, part):
                rows = rows[part.ended :] - steps.ended
                actions.continuous[rows], actions.discrete[rows] = (
                    answer.continuous,
                    answer.discrete,
                )
        return actions

    def record(self) -> Episodes | None:
        steps, self._learning_steps = self._learning_steps, None
        episodes = self._trainer.record()
        if episodes and steps:
            self._rate(steps, episodes)
        if self._trainer.step - self._last_save > self._settings.save_steps:
            if len(self._league.teams) == 1 and len(self.snapshots) == 1:
                logger.warning(
                    "%s has self_play but no opponent: every agent so far is in one team. Give "
                    "the sides different Team Ids (in PettingZoo, team.WHO=N), and self_play to "
                    "each of their behaviors.",
                    self._trainer.name,
                )
            self._last_save = self._trainer.step
            self.snapshots.append(self._snapshot())
        if self._opponent_steps > self._settings.swap_steps:
            self._opponent_steps = 0
            for team in self._performers:
                self._swap(team)
        return episodes

    def interrupt(self, who: Who = None) -> None:
        self._trainer.interrupt(who)
        for performer in self._performers.values():
            performer.roster.dismiss(who)

    def change_team(self) -> None:
        """The league has moved on to its next team, and the game is being reset."""
        self._last_team_change, self._opponent_steps = self._trainer.step, 0
        self._performers.clear()

    def state_dict(self) -> dict[str, Any]:
        return {
            "rating": asdict(self.rating),
            "snapshots": [(weights, asdict(rating)) for weights, rating in self.snapshots],
            "frozen": {path: asdict(each.rating) for path, each in self.frozen.items()},
            "opponent_steps": self._opponent_steps,
            "last_save": self._last_save,
            "last_team_change": self._last_team_change,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rating = Rating(**state["rating"])
        self.snapshots.clear()
        self.snapshots.extend(Snapshot(w, Rating(**rating)) for w, rating in state["snapshots"])
        for path in self.frozen.keys() & state["frozen"].keys():
            self.frozen[path] = Frozen(self.frozen[path].policy, Rating(**state["frozen"][path]))
        self._opponent_steps = state["opponent_steps"]
        self._last_save, self._last_team_change = state["last_save"], state["last_team_change"]

    def _answer(self, team: int, steps: Steps) -> Actions | None:
        if team == self._league.teams[0]:
            self._learning_steps = steps
            return self._trainer.decide(steps)
        if team not in self._performers:
            self._swap(team)
        performer = self._performers[team]
        before = performer.steps_taken
        actions, _ = performer.answer(steps)
        self._opponent_steps += performer.steps_taken - before
        return actions

    def _swap(self, team: int) -> None:
        random = self._trainer.random
        pool: list[Snapshot | Frozen] = [*self.snapshots, *self.frozen.values()]
        if random.random() < self._settings.play_against_latest_model_ratio:
            opponent: Snapshot | Frozen = Snapshot(self._trainer.actor.state_dict(), self.rating)
        else:
            opponent = pool[random.integers(len(pool))]
        self._league.opponents[self._trainer.name, team] = opponent.rating

        policy = opponent.policy if isinstance(opponent, Frozen) else self._load(team, opponent)
        performer = self._performers.get(team)
        if performer and performer.policy.memory_size == policy.memory_size:
            performer.policy = policy  # its agents are in mid-episode, and keep their memories
        else:
            self._performers[team] = PolicyRunner(policy)

    def _load(self, team: int, snapshot: Snapshot) -> AnyPolicy:
        trainer = self._trainer
        if team not in self._stand_ins:
            actor = copy.deepcopy(trainer.actor)
            deterministic = trainer.settings.network_settings.deterministic
            self._stand_ins[team] = actor, Policy(actor, trainer.random, deterministic)
        actor, policy = self._stand_ins[team]
        actor.load_state_dict(snapshot.weights)
        policy.refresh()
        return policy

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._trainer.acting_weights(), Rating(self.rating.elo))

    def _rate(self, steps: Steps, episodes: Episodes) -> None:
        """The sign of the last step's reward says who won. A time-out decides nothing."""
        rows = episodes.rows[steps.terminated[episodes.rows] & ~episodes.outlived]
        last = steps.reward if steps.group_reward is None else steps.reward + steps.group_reward
        statistics = self._trainer.scoreboard.statistics
        outcomes = np.sign(last[rows]).astype(int).tolist()
        for outcome in outcomes:
            self._league.rate(self.rating, outcome)
            statistics.add(ELO, self.rating.elo)

        # A group plays one game, however many of its members see the end.
        groups = np.zeros_like(rows) if steps.group_id is None else steps.group_id[rows]
        games = dict(zip(np.where(groups, groups, -1 - rows).tolist(), outcomes, strict=True))
        for opponent in filter(attrgetter("name"), self._league.opponents.values()):
            for outcome in games.values():
                opponent.record(outcome)
                statistics.add(f"Self-play/Win Rate/{opponent.name}", float(outcome > 0))
