"""Choosing the model to ship, among the final weights and earlier ones."""

import logging
import math
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint
from tiltyard.runs.folder import BehaviorFolder
from tiltyard.runs.policies import actor_of
from tiltyard.training.delegation import Model
from tiltyard.training.judging.estimate import Estimate
from tiltyard.training.judging.play_off import Outcome, PlayOff, allowance
from tiltyard.training.judging.scores import Verdict
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_MOST_LOSS = 0.05  # of all that was gained, that leaving memory out may cost
_UNSEEN_FAILURES = 3  # that could be expected of a play-off which happened to have none


class Choice(NamedTuple):
    earlier: Checkpoint | None  # None for the final weights
    verdict: Verdict


def play_off_seconds(seconds_trained: float) -> float:
    """For all of a run's behaviors together."""
    return max(0.1 * seconds_trained, 2.0)


def rivals_of(trainer: Trainer, folder: BehaviorFolder) -> list[Checkpoint]:
    """The earlier weights that may beat the final ones, and then those without optional memory."""
    if not trainer.updates:
        return []
    rivals = [
        trainer.best,
        *trainer.rivals,
        *(_checkpoints(trainer, folder) if trainer.coach else ()),
    ]
    earlier = {x.step: x for x in reversed(rivals) if x and x.step != trainer.step}
    if trainer.coach and trainer.settings.network_settings.has_optional_memory:
        return [*earlier.values(), trainer.checkpoint().without_memory()]
    return [*earlier.values()]


def needs_score(trainer: Trainer) -> bool:
    """Whether its final weights should play even with no rival."""
    has_episodes = trainer.scores.score is not None
    return bool(trainer.updates and has_episodes and (trainer.best or trainer.coach))


def choice_by_play(
    trainer: Trainer, rivals: list[Checkpoint], play_off: PlayOff, seconds: float
) -> Choice | None:
    """None if there was too little time to tell."""
    logger.info("Choosing the model of %s by play, for at most %.0f s.", trainer.name, seconds)
    models = [None, *rivals]  # the final weights come first
    entered = [Model(trainer.actor, trainer.settings), *(_model(trainer, x) for x in rivals)]
    if not (outcome := play_off.settle(trainer, entered, seconds)):
        return None
    left, plain = dict(outcome.scores), None
    if rivals and rivals[-1].step == trainer.step and len(left) > 1:  # it is no rival of its own
        plain = left.pop(len(rivals), None)
    place = max(left, key=lambda each: left[each].mean)
    if 0 in left and len(left) > 1:
        # The rest of their episodes, or of a trial of memory, may yet tell them apart.
        if outcome.cut_at is not None or (trainer.coach and trainer.coach.is_trying_memory):
            return None
        best = next((each for each in left if models[each] is trainer.best), 0)
        place = best if _has_fallen(trainer) else 0
    is_clear = len(left) == 1 if rivals else None
    if plain and _is_as_good(plain, left[place], outcome, trainer):
        return Choice(rivals[-1], Verdict(plain, outcome.episodes, None, is_clear))
    return Choice(models[place], Verdict(left[place], outcome.episodes, outcome.cut_at, is_clear))


def choice_by_training(trainer: Trainer) -> Choice | None:
    """Where no play-off has decided. None if training's scores cannot tell either."""
    scores = trainer.scores
    if scores.verdict or not (trainer.updates and trainer.best and scores.best and scores.latest):
        return None
    if _has_fallen(trainer):
        return Choice(trainer.best, Verdict(scores.best.estimate, is_clear=True))
    if scores.latest.beats(scores.best.estimate):
        return Choice(None, Verdict(scores.latest, is_clear=True))
    return None


def ship(trainer: Trainer, choice: Choice) -> None:
    """`auto` takes the winner's weights, so that a resume or an export starts from them too."""
    winner, verdict = choice
    if winner and winner.step == trainer.step:
        logger.info("%s plays as well without its memory, so its model has none.", trainer.name)
        trainer.is_memory_unneeded, winner = True, None
    elif winner and trainer.coach:
        logger.info("%s goes back to its weights of step %d.", trainer.name, winner.step)
        trainer.go_back_to(winner)
        winner = None
    trainer.scores.conclude(winner.step if winner else trainer.step, verdict)
    if winner:
        trainer.best = winner
    else:
        trainer.keep_as_best()


def _model(trainer: Trainer, rival: Checkpoint) -> Model:
    """It has its own network and method, and plays by the run's present settings otherwise."""
    acting = {"deterministic": trainer.settings.network_settings.deterministic}
    network = rival.settings.network_settings.model_copy(update=acting)
    own = {"network_settings": network, "hyperparameters": rival.settings.hyperparameters}
    return Model(actor_of(rival), trainer.settings.model_copy(update=own))


def _is_as_good(score: Estimate, leader: Estimate, outcome: Outcome, trainer: Trainer) -> bool:
    """Too few episodes to tell count against it, even if it won them all."""
    if outcome.cut_at is not None or outcome.episodes < _UNSEEN_FAILURES / _MOST_LOSS:
        return False
    first = trainer.budget.plateau.first
    gain = 0.0 if first is None else max(leader.mean - first, 0.0)
    return leader.mean - score.mean + math.hypot(leader.error, score.error) <= _MOST_LOSS * gain


def _has_fallen(trainer: Trainer) -> bool:
    best, latest = trainer.scores.best, trainer.scores.latest
    if not (best and latest) or trainer.self_play:
        return False
    return best.without_luck.beats(latest, by=allowance(trainer, best.mean))


def _checkpoints(trainer: Trainer, folder: BehaviorFolder) -> list[Checkpoint]:
    """The one whose last episodes scored best, or all if no episode has ever ended.

    The best window alone is not enough, since it may have closed on weights that had just fallen.
    """
    found, present = [], trainer.scores.state_dict()
    for step in folder.saved_steps():
        with suppress(RunError, LookupError):  # damaged, or saved without scores
            saved = read_checkpoint(folder.checkpoint(step))
            if isinstance(saved, Checkpoint) and trainer.can_play(saved) and step < trainer.step:
                state = saved.progress["judge"]
                if all(state[key] == present[key] for key in ("scale", "lessons")):
                    found.append((state["recent"], step, saved))
    sign = trainer.scores.sign
    scored = [(sign * fmean(recent), step, saved) for recent, step, saved in found if recent]
    return [max(scored)[2]] if scored else [saved for _, _, saved in found]
