"""Choosing a smooth model's action filter by play, once its training has ended."""

import copy
import logging
import math
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.export import export
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.networks.actor import Actor
from tiltyard.runs.policies import actor_of
from tiltyard.training.delegation import Model
from tiltyard.training.judging.estimate import STANDARD_ERRORS, Estimate
from tiltyard.training.judging.play_off import PlayOff
from tiltyard.training.judging.scores import Verdict
from tiltyard.training.judging.shipping import choice_by_training, ship
from tiltyard.training.smoothing import TOLERANCE, Smoothing
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_AIM, _ENOUGH = 0.45, 0.5  # of the changes without smoothing
_NEAR = 0.9  # of the aim, from where a weaker filter is not looked for
_FEW_CHANGES = 0.02  # below which play is smooth already
_STRENGTHS, _HALVINGS = (0.25, 64.0), 6  # of a filter, which is its hysteresis
_HALF_LAG = 4.0  # the strength at which the lag is a half
_LEAST_ROUNDS = 16  # that must fit in the time, even if episodes are cut short for that
_SLOWER = 4  # times as long as the first round, after which an agent counts as stuck
_ENOUGH_EPISODES, _MOST_EPISODES = 100, 1_000


def filtering_seconds(seconds_trained: float) -> float:
    """For all of a run's behaviors together."""
    return max(0.2 * seconds_trained, 20.0)


def needs_filter(trainer: Trainer) -> bool:
    return bool(trainer.smoothing and trainer.is_trained and not trainer.smoothing.filter)


def choose_filter(trainer: Trainer, play_off: PlayOff, seconds: float) -> None:
    """For the model to ship, which becomes the final one."""
    smoothing = trainer.smoothing
    assert smoothing
    logger.info("Smoothing the model of %s by play, for at most %.0f s.", trainer.name, seconds)
    if choice := choice_by_training(trainer):
        ship(trainer, choice)
    if trainer.scores.verdict and trainer.best and trainer.best.step != trainer.step:
        trainer.go_back_to(trainer.best)
    search = _Search(trainer, smoothing, play_off, seconds)
    if not (chosen := search.run()):
        return
    smoothing.filter = chosen.filter
    is_clear = trainer.scores.verdict.is_clear if trainer.scores.verdict else None
    verdict = Verdict(chosen.score, len(chosen.scores), search.cut_at, is_clear)
    trainer.scores.conclude(trainer.step, verdict)
    trainer.keep_as_best()
    changes = trainer.name, search.usual.sum(), chosen.changes.sum()
    if search.left(chosen) <= _ENOUGH:
        logger.info("%s's action changes went from about %.2f to %.2f.", *changes)
    else:
        logger.warning(
            "%s's action changes went only from about %.2f to %.2f, since its score needs the "
            "rest. More training with --smooth may lower them.",
            *changes,
        )


class _OutOfTime(Exception):
    pass


class _Trial:
    """One exported model's play so far."""

    def __init__(self, actor: Actor, given: ActionFilter | None, deterministic: bool) -> None:
        self.actor, self.filter, self._deterministic = copy.copy(actor), given, deterministic
        self.actor.filter = given
        self.scores: list[float] = []
        self.rounds: list[list[float]] = []  # the changes in each

    @property
    def changes(self) -> NDArray[np.float64]:
        """The rate of changes, and the mean jump."""
        return np.asarray(np.mean(self.rounds, axis=0))

    @property
    def score(self) -> Estimate:
        """One that never reports its objective's statistic, such as a lap time, has lost."""
        if len(self.scores) > 1:
            return Estimate.of(self.scores)
        return Estimate(self.scores[0] if self.scores else -math.inf, 0.0)

    def policy(self, random: np.random.Generator) -> FrozenPolicy:
        model = export(self.actor, self._deterministic)
        return FrozenPolicy(Path("The smooth model"), self.actor.spec, random, model=model)


class _Search:
    """Bisects for the weakest filter that is smooth enough, or else the strongest harmless one.

    The favourite plays on until its score is sure, and the search goes on if it then loses.
    """

    def __init__(
        self, trainer: Trainer, smoothing: Smoothing, play_off: PlayOff, seconds: float
    ) -> None:
        self._trainer, self._smoothing, self._play_off = trainer, smoothing, play_off
        self._deadline, self._seconds = time.monotonic() + seconds, seconds
        self._ticks = 0  # in a round, at most
        self.cut_at: int | None = None  # the same, if there is no time for whole episodes
        self._random = np.random.default_rng(0)
        self._trials: dict[float, _Trial] = {}  # by strength

    def run(self) -> _Trial | None:
        """None if every filter does harm, or if there is too little play to tell."""
        before, began_trained = self._smoothing.before, self._smoothing.began_trained
        with suppress(_OutOfTime):
            self._own = self._before = self._trial(self._trainer.actor, None)
            if before:  # a policy in mid-training is far more random than it would have ended
                quiet = None if began_trained else ActionFilter()
                self._before = self._trial(actor_of(before), quiet)
            while self._own.scores and (best := self._bisect()) and not self._is_sure(best):
                rounds = len(best.rounds)
                for each in dict.fromkeys([best, self._own, self._before]):
                    if len(each.rounds) <= rounds:
                        self._play(each)
        return self._favourite()

    @property
    def usual(self) -> NDArray[np.float64]:
        """The changes without any smoothing."""
        if self._smoothing.began_trained:
            return self._before.changes
        return np.maximum(self._own.changes, self._before.changes)

    def left(self, trial: _Trial) -> float:
        """The share of those that it has, in the kind of action that has most."""
        return float(self._shares(trial).max())

    def _shares(self, trial: _Trial) -> NDArray[np.float64]:
        return trial.changes / np.maximum(self.usual, _FEW_CHANGES)

    def _bisect(self) -> _Trial | None:
        low, high = _STRENGTHS
        trial = self._of_strength(0.0)
        if self.left(trial) > _AIM:
            for _ in range(_HALVINGS):
                trial = self._of_strength(strength := math.sqrt(low * high))
                if self._does_harm(trial) or self.left(trial) < _NEAR * _AIM:
                    high = strength
                elif self.left(trial) > _AIM:
                    low = strength
                else:
                    break
        return self._favourite()

    def _favourite(self) -> _Trial | None:
        harmless = [each for _, each in sorted(self._trials.items()) if not self._does_harm(each)]
        return min(harmless, key=lambda each: max(self.left(each), _AIM), default=None)

    def _of_strength(self, strength: float) -> _Trial:
        """A kind of action that is smooth enough at a strength of 0 gets no more."""
        if strength not in self._trials:
            rough = self._shares(self._trials[0]) > _AIM if strength else np.zeros(2)
            given = ActionFilter(*(rough * (strength, strength / (strength + _HALF_LAG))).tolist())
            self._trials[strength] = self._trial(self._trainer.actor, given)
        return self._trials[strength]

    @property
    def _standard(self) -> tuple[Estimate, float]:
        """The score without smoothing, and how much of it may go."""
        trials = (self._own, self._before) if self._smoothing.began_trained else (self._own,)
        best = max(trials, key=lambda each: each.score)
        return best.score, TOLERANCE * fmean(map(abs, best.scores))

    def _does_harm(self, trial: _Trial) -> bool:
        (standard, margin), score = self._standard, trial.score
        if len(trial.scores) >= _ENOUGH_EPISODES:  # failures widen its error, which would hide them
            score = score._replace(error=min(score.error, standard.error))
        return standard.beats(score, by=margin) and score.mean < self._own.score.mean

    def _is_sure(self, trial: _Trial) -> bool:
        """However alike its episodes have been, the next one might fail."""
        (standard, margin), score, count = self._standard, trial.score, len(trial.scores)
        error = math.hypot(standard.error, score.error, margin / TOLERANCE / count)
        is_clear = score.mean - STANDARD_ERRORS * error >= standard.mean - margin
        return count >= _MOST_EPISODES or (is_clear and len(trial.rounds) > 1)

    def _trial(self, actor: Actor, given: ActionFilter | None) -> _Trial:
        trial = _Trial(actor, given, self._trainer.settings.network_settings.deterministic)
        self._play(trial)
        return trial

    def _play(self, trial: _Trial) -> None:
        """The first round sets how long the others may last."""
        while time.monotonic() < self._deadline:
            first = time.monotonic() + self._seconds / _LEAST_ROUNDS
            deadline, ticks = (self._deadline, self._ticks) if self._ticks else (first, math.inf)
            model, policy = Model(trial.actor, self._trainer.settings), trial.policy(self._random)
            played = self._play_off.play(self._trainer, model, deadline, ticks, policy)
            if played.is_spoiled or time.monotonic() >= self._deadline:
                continue
            if not self._ticks:
                self.cut_at = None if played.is_whole else played.ticks
                self._ticks = self.cut_at or _SLOWER * played.ticks
            trial.scores += played.scores()
            trial.rounds.append([each or 0.0 for each in played.changes])
            return
        raise _OutOfTime
