"""A trainer whose behavior is played by collectors in other processes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tiltyard.acting.seats import Lineup
from tiltyard.acting.weights import Publisher, Weights
from tiltyard.collecting.batches import Played
from tiltyard.collecting.orders import Assignment
from tiltyard.collecting.policies import adopt
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.threads import multiply_adds
from tiltyard.experience.columns import CPU
from tiltyard.learners.types import Resources
from tiltyard.networks.actor import Actor
from tiltyard.training.matchmaking import Matchmaking
from tiltyard.training.trainer import Trainer

_LEAST_LAG = 256  # steps, for orders to repay their messages
_LEAST_WORK_ON_GPU = 20_000_000  # multiply-adds for one tick, which take a core about a millisecond


class Model(NamedTuple):
    actor: Actor
    settings: BehaviorSettings  # that build it


class Delegate:
    """The collectors' `Source` for one trainer, for as long as that keeps its network."""

    def __init__(self, trainer: Trainer, collectors: int) -> None:
        self.trainer, self._actor = trainer, trainer.actor
        self._matchmaking = (
            trainer.self_play if isinstance(trainer.self_play, Matchmaking) else None
        )
        model = Model(trainer.actor, trainer.settings)
        assignment = _assignment(model, trainer.resources, collectors, trainer.random)
        self.assignment = assignment._replace(explores=trainer.learner is not None)

    @property
    def is_current(self) -> bool:
        return self._actor is self.trainer.actor

    @property
    def weights(self) -> Weights:
        return self.trainer.publisher.lend()

    @property
    def lineup(self) -> Lineup | None:
        return self._matchmaking.lineup if self._matchmaking else None

    @property
    def agents(self) -> int:
        return _agents(self.trainer)

    @property
    def lag(self) -> int:
        return _lag(self.trainer)

    def adopt(self, played: Played) -> None:
        """In place of the trainer's `act`."""
        self.trainer.before_acting()
        adopt(self.trainer.collector, played)
        if played.matches and self._matchmaking:
            self._matchmaking.see(played.matches.steps, *played.matches.columns)


class Entrant:
    """The collectors' `Source` for one round of a play-off, in which weights do not change."""

    def __init__(
        self,
        trainer: Trainer,
        model: Model,
        lineup: Lineup | None,
        collectors: int,
        random: np.random.Generator,
    ) -> None:
        self.assignment = _assignment(model, trainer.resources, collectors, random)
        self.weights, self.lineup = Publisher(model.actor).lend(), lineup
        self.agents, self._longest_lag = _agents(trainer), _lag(trainer)
        self.steps = 0  # that the round has had

    @property
    def lag(self) -> float:
        """It grows with the round, so a slow game reports soon and a fast one seldom waits."""
        return min(self.steps / 2, self._longest_lag)


def are_current(delegates: Mapping[str, Delegate], trainers: Mapping[str, Trainer]) -> bool:
    return delegates.keys() == trainers.keys() and all(x.is_current for x in delegates.values())


def _assignment(
    model: Model, resources: Resources, collectors: int, random: np.random.Generator
) -> Assignment:
    work = multiply_adds(model.actor) * max(resources.agents // collectors, 1)
    device = resources.device if work >= _LEAST_WORK_ON_GPU else CPU
    seed = int(random.integers(2**32))
    return Assignment(model.actor.spec, model.settings, seed, str(device), resources.cuda_graphs)


def _agents(trainer: Trainer) -> int:
    return max(len(trainer.collector.agents), trainer.resources.agents)


def _lag(trainer: Trainer) -> int:
    """One update's steps, so that the game goes on for as long as that update may take."""
    assert trainer.learner
    return max(trainer.learner.buffer.steps_per_update, _LEAST_LAG)
