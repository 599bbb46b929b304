"""One behavior under self-play: its learning team goes to the trainer, the rest to opponents."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiltyard.acting.agents import Episodes
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.scripts import Script, ScriptedOpponents
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Actions, Steps, Who
from tiltyard.networks.actor import Actor
from tiltyard.runs.reporting.statistics import ELO, Statistics
from tiltyard.training.league import League, Rating

logger = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    weights: dict[str, Any]
    rating: Rating


class Frozen(NamedTuple):
    policy: FrozenPolicy | Script
    rating: Rating


class SelfPlay(ABC):
    """Keeps the snapshots, the ratings and the schedule. A subclass says who plays whom."""

    resets_at_team_change: bool

    def __init__(
        self,
        name: str,
        actor: Actor,
        behavior: BehaviorSettings,
        random: np.random.Generator,
        league: League,
        scripts: ScriptedOpponents | None = None,
    ) -> None:
        assert behavior.self_play
        self._name, self._actor, self._random, self._league = name, actor, random, league
        self._settings = settings = behavior.self_play
        self._deterministic = behavior.network_settings.deterministic
        self.rating = Rating(settings.initial_elo)
        self.frozen = {
            path: Frozen(
                (scripts and scripts.get(path, name))
                or FrozenPolicy(Path(path), actor.spec, random),
                Rating(self.rating.elo, path),
            )
            for path in settings.opponents
        }
        self._opponent_steps = 0  # since the last swap
        self.start_at(0)

    def start_at(self, step: int) -> None:
        """With the actor as it is now for the only snapshot."""
        self.snapshots = deque([self._snapshot()], maxlen=self._settings.window)
        self._step = self._last_save = self._last_team_change = step

    @property
    def wants_team_change(self) -> bool:
        return self._step - self._last_team_change > self._settings.team_change

    @abstractmethod
    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        """`learner` acts for the team that is learning."""

    @abstractmethod
    def rate(self, steps: Steps, episodes: Episodes, statistics: Statistics) -> float:
        """Returns the ELO."""

    def advance(self, step: int) -> None:
        """Take a snapshot, and change the opponents, when their time has come."""
        self._step = step
        self._league.judge()  # also the games that the learner had no part in
        if step - self._last_save > self._settings.save_steps:
            if len(self._league.teams) == 1 and len(self.snapshots) == 1:
                logger.warning(
                    "%s has self_play but no opponent: every agent so far is in one team. Give "
                    "the sides different Team Ids (in PettingZoo, team.WHO=N), and self_play to "
                    "each of their behaviors.",
                    self._name,
                )
            self._last_save = self._step
            self._keep(self._snapshot())
        if self._opponent_steps > self._settings.swap_steps:
            self._opponent_steps = 0
            self._change_opponents()

    def remove(self, who: Who) -> None:
        self._league.sides.remove(self._name, who)

    def change_team(self) -> None:
        """The league has moved on to its next team."""
        self._last_team_change, self._opponent_steps = self._step, 0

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

    @abstractmethod
    def _change_opponents(self) -> None: ...

    def _meets_latest(self) -> bool:
        return self._random.random() < self._settings.play_against_latest_model_ratio

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._actor.snapshot(), Rating(self.rating.elo))

    def _keep(self, snapshot: Snapshot) -> None:
        self.snapshots.append(snapshot)

    def _outcomes(self, steps: Steps, episodes: Episodes) -> Iterator[tuple[int, int, bool]]:
        """Agents, each with its outcome and whether it is the first of its group to see the end.

        An agent that leaves while its group plays on has no outcome.
        """
        judged, seen = self._league.judge(), set()
        for row in episodes.rows[~episodes.outlived].tolist():
            agent = int(steps.agent_id[row])
            group = 0 if steps.group_id is None else int(steps.group_id[row])
            if (outcome := judged.get((self._name, agent))) is not None:
                yield agent, outcome, not (group and group in seen)
                seen.add(group)

    def _report(self, outcome: int, opponents: Iterable[Rating], statistics: Statistics) -> None:
        statistics.add(ELO, self.rating.elo)
        for opponent in opponents:
            opponent.record(outcome)
            if opponent.name:
                statistics.add(f"Self-play/Win Rate/{opponent.name}", float(outcome > 0))
