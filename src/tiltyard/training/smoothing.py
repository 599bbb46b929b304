"""What `smooth` does while a behavior trains. `judging/filtering.py` does the rest at the end."""

import copy
from typing import TYPE_CHECKING

from tiltyard.learners.smoothness import Smoothness
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.runs.checkpoints import Checkpoint

if TYPE_CHECKING:
    from tiltyard.training.trainer import Trainer

TOLERANCE = 0.02  # the share of the score that smoothing may cost


class Smoothing:
    """A new policy learns as usual for half of its run, since the cost would hinder exploring."""

    def __init__(self, trainer: "Trainer") -> None:
        self._trainer = trainer
        self.smoothness = Smoothness(trainer.settings.hyperparameters.action_head)
        self.before: Checkpoint | None = None  # the weights that had yet to pay
        self.began_trained = False
        self.filter: ActionFilter | None = None  # that was chosen for the present weights
        self.usual = 0.0, 0.0  # changes and jump without smoothing, if measured before a resume

    def before_update(self) -> None:
        trainer, self.filter = self._trainer, None
        self.smoothness.has_sides = bool(trainer.self_play)
        is_fine_tuning = trainer.starts_trained and not trainer.first_step
        if not self.before and (is_fine_tuning or trainer.budget.anneal(trainer.step)):
            self.before, self.smoothness.is_on = copy.deepcopy(trainer.checkpoint()), True
            self.began_trained = trainer.starts_trained and not trainer.updates
