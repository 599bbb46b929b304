"""Choosing the model to ship, among the final weights and earlier ones."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from tiltyard.envs.environment import Environment
from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint
from tiltyard.runs.folder import BehaviorFolder
from tiltyard.runs.policies import actor_of
from tiltyard.training.judging.play_off import PlayOff
from tiltyard.training.judging.scores import Verdict
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_SHARE_OF_TIME, _LEAST_SECONDS = 0.1, 2.0  # for all of a run's play-offs


class Choice(NamedTuple):
    earlier: Checkpoint | None  # None for the final weights
    verdict: Verdict


def play_off(
    trainer: Trainer,
    folder: BehaviorFolder,
    game: Environment,
    trainers: Mapping[str, Trainer],
    seconds_trained: float,
) -> Choice | None:
    """None if there is nothing to choose, or too little time to."""
    is_auto = trainer.settings.hyperparameters.chooses_settings
    if not (trainer.updates and (trainer.best or (is_auto and trainer.scores.score is not None))):
        return None
    rivals = [trainer.best, _best_checkpoint(trainer, folder) if is_auto else None]
    earlier = {each.step: each for each in rivals if each and each.step != trainer.step}
    models = [None, *earlier.values()]  # the final weights come first
    actors = [actor_of(each) if each else trainer.actor for each in models]
    seconds = max(_SHARE_OF_TIME * seconds_trained, _LEAST_SECONDS) / len(trainers)
    logger.info("Choosing the model of %s by play, for at most %.0f s.", trainer.name, seconds)
    if not (outcome := PlayOff(game, trainers).settle(trainer, actors, seconds)):
        return None
    place = max(outcome.scores, key=lambda each: outcome.scores[each].mean)
    if 0 in outcome.scores and not _has_fallen(trainer):  # it is as good as the leader
        place = 0
    elif 0 in outcome.scores:  # so training's scores decide
        place = next((each for each in outcome.scores if models[each] is trainer.best), 0)
    return Choice(models[place], Verdict(outcome.scores[place], outcome.episodes, outcome.cut_at))


def choice_by_training(trainer: Trainer) -> Choice | None:
    """If no play-off has decided, the final weights win, unless their scores have fallen."""
    scores = trainer.scores
    if scores.verdict or not (trainer.updates and trainer.best and scores.latest):
        return None
    if scores.best and _has_fallen(trainer):
        return Choice(trainer.best, Verdict(scores.best.estimate))
    if trainer.coach and trainer.coach.is_trying_memory:  # which a resume goes on with
        return None
    return Choice(None, Verdict(scores.latest))


def ship(trainer: Trainer, choice: Choice) -> None:
    """`auto` takes the winner's weights, so that a resume or an export starts from them too."""
    winner, verdict = choice
    if winner and trainer.settings.hyperparameters.chooses_settings:
        logger.info("%s goes back to its weights of step %d.", trainer.name, winner.step)
        trainer.go_back_to(winner)
        winner = None
    trainer.scores.conclude(winner.step if winner else trainer.step, verdict)
    if not winner:
        trainer.keep_as_best()


def _has_fallen(trainer: Trainer) -> bool:
    best, latest = trainer.scores.best, trainer.scores.latest
    return bool(best and latest and not trainer.self_play and best.without_luck.beats(latest))


def _best_checkpoint(trainer: Trainer, folder: BehaviorFolder) -> Checkpoint | None:
    """By the episodes before each. The best window may have closed on weights that had fallen."""
    scored, present = [], trainer.scores.state_dict()
    for step in folder.saved_steps():
        with suppress(RunError, LookupError):  # damaged, or saved without scores
            saved = read_checkpoint(folder.checkpoint(step))
            if isinstance(saved, Checkpoint) and trainer.can_play(saved) and step < trainer.step:
                state = saved.progress["judge"]
                if state["recent"] and all(state[k] == present[k] for k in ("scale", "lessons")):
                    scored.append((trainer.scores.sign * fmean(state["recent"]), step, saved))
    return max(scored)[2] if scored else None
