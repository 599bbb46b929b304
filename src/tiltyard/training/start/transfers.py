"""Starting trainers from other runs' weights: at once if they fit, and otherwise by surgery."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tiltyard.config.sections.mapping import InitMapping
from tiltyard.envs.environment import Actions, Steps, Tick
from tiltyard.runs.checkpoints import Checkpoint, Misfit
from tiltyard.runs.mlagents.conversion import convert
from tiltyard.training.monitors.carried_skill import CarriedSkill
from tiltyard.training.trainer import Trainer
from tiltyard.transfer.reordering import reordered
from tiltyard.transfer.sources import ModelFile, Source
from tiltyard.transfer.surgery import Surgery

logger = logging.getLogger(__name__)


class Transfers:
    """A trainer that is held here has yet to start. The steps that surgery plays do not count."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[Trainer, Source]] = {}
        self._surgeries: dict[str, Surgery] = {}
        self.skill = CarriedSkill()

    def begin(self, trainer: Trainer, source: Source) -> None:
        if isinstance(source, Checkpoint):
            self.skill.expect(trainer, source)
        with suppress(Misfit):
            if _start_as_it_is(trainer, source):
                logger.info("Initializing %s from %s.", trainer.name, source.path)
                return
        self.held[trainer.name] = trainer, source

    def answer(self, tick: Tick) -> Mapping[str, Actions]:
        for surgery in self._surgeries.values():
            for player in tick.lost_players:
                surgery.forget(player)
        playing = {name: steps for name, steps in tick.steps.items() if name in self.held}
        answers = {
            name: self._surgery(name, steps).answer(steps) for name, steps in playing.items()
        }
        return {name: actions for name, actions in answers.items() if actions}

    def forget_agents(self) -> None:
        for surgery in self._surgeries.values():
            surgery.forget(None)

    def advance(self) -> Iterator[Trainer]:
        """Yields the trainers that are now ready."""
        for name, surgery in list(self._surgeries.items()):
            surgery.learn_if_due()
            if surgery.result:
                trainer, _ = self.held.pop(name)
                del self._surgeries[name]
                trainer.start_from(surgery.result)
                trainer.start_fine_tuning(has_new_critic=not surgery.keeps_critics)
                yield trainer

    def _surgery(self, name: str, first: Steps) -> Surgery:
        if name not in self._surgeries:
            trainer, source = self.held[name]
            critics = trainer.learner.own_parts() if trainer.learner else {}
            given = trainer.checkpoint(), critics, first, trainer.random, trainer.actor.device
            self._surgeries[name] = Surgery(source, *given)
        return self._surgeries[name]


def with_sensors_matched(checkpoint: Checkpoint, trainer: Trainer) -> Checkpoint:
    return reordered(checkpoint, trainer.actor, trainer.learner.parts() if trainer.learner else {})


def _start_as_it_is(trainer: Trainer, source: Source) -> bool:
    """Raises `Misfit` if only trying shows that it cannot."""
    spec, settings = trainer.actor.spec, trainer.settings
    if isinstance(source, ModelFile) or settings.init_mapping != InitMapping():
        return False
    checkpoint = with_sensors_matched(convert(source, trainer.checkpoint()), trainer)
    if [each.stack for each in checkpoint.spec.sensors] != [each.stack for each in spec.sensors]:
        return False
    afresh = trainer.start_from(checkpoint)
    former = source.settings.trainer_type if isinstance(source, Checkpoint) else source.trainer_type
    critics = trainer.learner.own_parts() if trainer.learner else {}
    if former != settings.trainer_type or critics.keys() & afresh:
        trainer.start_fine_tuning(has_new_critic=True)
    return True
