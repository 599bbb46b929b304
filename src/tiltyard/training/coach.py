"""What `auto` does about its own scores: undo a collapse, try memory, and end on a plateau."""

import logging
from typing import TYPE_CHECKING

from tiltyard.config.sections.auto import MEMORY
from tiltyard.learners.auto.choices import ADDED_MEMORY, with_memory_added
from tiltyard.learners.auto.rules import has_encoders
from tiltyard.training.judging.scores import WindowScore

if TYPE_CHECKING:
    from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_STALL = 0.5  # of a plateau, after which memory is tried
_SHORT_STALL = 0.1  # likewise, if rewards follow from what the agent can no longer see
_ENCODER_PATIENCE = 4  # times the usual: an encoder gains slowly, and needless memory holds it back
_LAST_ANNEAL = 0.6  # by which it must have paid, to leave time for refining without it


class Coach:
    def __init__(self, trainer: "Trainer") -> None:
        self._trainer, self._may_go_back = trainer, True

    @property
    def is_trying_memory(self) -> bool:
        """Until a model with memory is clearly better than the best one without."""
        best, network = self._trainer.best, self._trainer.settings.network_settings
        return bool(network.memory and best and not best.settings.network_settings.memory)

    @property
    def may_try_memory(self) -> bool:
        trainer, settings = self._trainer, self._trainer.settings
        return (
            settings.is_open(*MEMORY)
            and not settings.self_play
            and settings.hyperparameters.batch_size >= ADDED_MEMORY.sequence_length
            and not trainer.budget.anneal(trainer.step)
        )

    def on_window(self, score: WindowScore) -> None:
        """It goes back only once until the score recovers: the game may have become harder."""
        trainer = self._trainer
        is_collapse = trainer.scores.is_collapse(score) and not self.is_trying_memory
        if is_collapse and self._may_go_back and trainer.best:
            message = "%s's score has fallen to %.3g, so it goes back to its weights of step %d."
            logger.info(message, trainer.name, trainer.scores.shown(score), trainer.best.step)
            trainer.go_back_to(trainer.best)
        self._may_go_back = not is_collapse

    def before_update(self, is_in_last_lessons: bool) -> None:
        trainer, budget, step = self._trainer, self._trainer.budget, self._trainer.step
        if budget.close_window(step, len(trainer.collector.agents)):
            if self._should_try_memory():
                logger.info("%s plays unevenly and has stalled, so it tries memory.", trainer.name)
                trainer.set_memory(with_memory_added(trainer.settings, trainer.actor.spec))
                budget.wait_again(step)
            elif is_in_last_lessons and (end := budget.plan_end(step)):
                message = "%s has stopped improving. It will refine its play, and end at step %d."
                logger.info(message, trainer.name, end)
        is_late = budget.is_ending or budget.anneal(step) > _LAST_ANNEAL
        if is_late and self.is_trying_memory and trainer.best:
            logger.info("%s gained nothing by memory, so it goes on without it.", trainer.name)
            trainer.go_back_to(trainer.best)
            trainer.set_memory(trainer.settings.with_memory(None))  # for good
        trainer.is_stopped |= budget.is_spent(step)

    def _should_try_memory(self) -> bool:
        trainer, budget, step = self._trainer, self._trainer.budget, self._trainer.step
        plateau = budget.plateau
        # Nothing says what to remember yet, and memory would slow the search.
        is_searching = trainer.learner and trainer.learner.lacks_rewards
        if is_searching or not (self.may_try_memory and trainer.best and plateau.is_uneven):
            return False
        factor = _ENCODER_PATIENCE if has_encoders(trainer.actor.spec) else 1
        stall = plateau.length(step, factor * budget.patience)
        if stall >= _SHORT_STALL and (evidence := trainer.recorder.evidence).sees_all_effects:
            trainer.recorder.test_recall()
            if evidence.needs_memory:
                return True
        if trainer.settings.hyperparameters.off_policy:  # which it must give up, so that comes last
            return plateau.is_reached(step, budget.patience)
        return stall >= _STALL
