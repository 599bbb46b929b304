"""A trainer whose behavior is played by collectors in other processes."""

from collections.abc import Mapping

from tiltyard.acting.seats import Lineup
from tiltyard.acting.weights import Weights
from tiltyard.collecting.batches import Played
from tiltyard.collecting.orders import Assignment
from tiltyard.devices.threads import multiply_adds
from tiltyard.experience.columns import CPU
from tiltyard.experience.store import StoredActions
from tiltyard.training.matchmaking import Matchmaking
from tiltyard.training.trainer import Trainer

_LEAST_LAG = 256  # steps, for orders to repay their messages
_LEAST_WORK_ON_GPU = 20_000_000  # multiply-adds for one tick, which take a core about a millisecond


class Delegate:
    """The collectors' `Source` for one trainer, for as long as that keeps its network."""

    def __init__(self, trainer: Trainer, collectors: int) -> None:
        self.trainer, self._actor = trainer, trainer.actor
        self._matchmaking = (
            trainer.self_play if isinstance(trainer.self_play, Matchmaking) else None
        )
        self._published = self._weights = trainer.publisher.weights
        self._copy_weights()
        resources, spec = trainer.resources, trainer.actor.spec
        work = multiply_adds(trainer.actor) * max(resources.agents // collectors, 1)
        device = resources.device if work >= _LEAST_WORK_ON_GPU else CPU
        seed, cuda_graphs = int(trainer.random.integers(2**32)), resources.cuda_graphs
        self.assignment = Assignment(spec, trainer.settings, seed, str(device), cuda_graphs)

    @property
    def is_current(self) -> bool:
        return self._actor is self.trainer.actor

    @property
    def weights(self) -> Weights:
        if self._published is not self.trainer.publisher.weights:
            self._copy_weights()
        return self._weights

    @property
    def lineup(self) -> Lineup | None:
        return self._matchmaking.lineup if self._matchmaking else None

    @property
    def agents(self) -> int:
        return max(len(self.trainer.collector.agents), self.trainer.resources.agents)

    @property
    def lag(self) -> int:
        """One update's steps, so that the game goes on for as long as that update may take."""
        assert self.trainer.learner
        return max(self.trainer.learner.buffer.steps_per_update, _LEAST_LAG)

    def adopt(self, played: Played) -> None:
        """In place of the trainer's `act`."""
        trainer = self.trainer
        trainer.before_acting()
        for who in played.departed:
            trainer.collector.remove(who)
        if played.matches and self._matchmaking:
            self._matchmaking.see(played.matches.steps, *played.matches.columns)
        if played.decided:
            steps, (memory, *actions) = played.decided
            waiting = StoredActions(*(each[steps.ended :] for each in actions))
            trainer.collector.adopt(steps, memory, waiting if len(steps) > steps.ended else None)

    def _copy_weights(self) -> None:
        self._published = weights = self.trainer.publisher.weights
        self._weights = weights._replace(parameters=weights.parameters.cpu())


def are_current(delegates: Mapping[str, Delegate], trainers: Mapping[str, Trainer]) -> bool:
    return delegates.keys() == trainers.keys() and all(x.is_current for x in delegates.values())
