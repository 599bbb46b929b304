"""Choosing a smooth model's action filter by play, once its training has ended."""

import copy
import logging
import math
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.export import export
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.networks.actor import Actor
from tiltyard.runs.policies import actor_of
from tiltyard.training.delegation import Model
from tiltyard.training.judging.estimate import Estimate
from tiltyard.training.judging.play_off import PlayOff
from tiltyard.training.judging.rounds import Round
from tiltyard.training.judging.scores import Verdict
from tiltyard.training.judging.shipping import choice_by_training, ship
from tiltyard.training.smoothing import TOLERANCE, Smoothing
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_AIM, _ENOUGH = 0.45, 0.5  # of the changes without smoothing
_NEAR = 0.85  # of the aim, from where a weaker filter is not looked for
_SMALL_GAIN = 0.05  # of them, which is not worth the risk of a stronger filter
_FEW_CHANGES = 0.02  # below which play is smooth already
_STRENGTHS, _HALVINGS = (0.25, 64.0), 5  # of a filter, which is its hysteresis
_LEAST_ROUNDS = 12  # that must fit in the time, even if episodes are cut short for that
_SLOWER = 10  # times as long as the first round, after which an agent counts as stuck
_LONGER = 4
_CLEAR = 3.0  # standard errors, for a trial that can play on, since it is looked at often
_ANOTHER = 0.05  # of the score: a difference that no mere fine-tuning makes
_MOST_EPISODES = 1_000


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
    search = _Search(trainer.actor, smoothing, rounds := _Rounds(trainer, play_off, seconds))
    if not (chosen := search.run()) and smoothing.before and search.has_lost_skill:
        logger.info("%s played better before, so its first weights are smoothed.", trainer.name)
        trainer.go_back_to(smoothing.before)
        search = _Search(trainer.actor, smoothing, rounds := _Rounds(trainer, play_off, seconds))
        chosen = search.run()
    if not chosen:
        return
    smoothing.filter, smoothing.usual = chosen.actor.filter, tuple(search.usual.tolist())
    is_clear = trainer.scores.verdict.is_clear if trainer.scores.verdict else None
    verdict = Verdict(chosen.score, len(chosen.scores), rounds.cut_at, is_clear)
    trainer.scores.conclude(trainer.step, verdict)
    trainer.keep_as_best()
    changes = trainer.name, search.usual.sum(), chosen.changes.sum()
    if search.left(chosen) <= _ENOUGH:
        logger.info("%s's action changes went from about %.2f to %.2f.", *changes)
    else:
        logger.warning(
            "%s's action changes went only from about %.2f to %.2f, since no stronger filter "
            "did better and kept its score. More training with --smooth may lower them.",
            *changes,
        )


class _OutOfTime(Exception):
    pass


class _Trial:
    """One exported model's play so far."""

    def __init__(self, actor: Actor, given: ActionFilter | None) -> None:
        self.actor = copy.copy(actor)
        self.actor.filter = given
        self.scores: list[float] = []
        self.totals, self.rounds = np.zeros(3), 0

    @property
    def changes(self) -> NDArray[np.float64]:
        """The rate of changes, and the mean jump."""
        return np.asarray(self.totals[:2] / max(self.totals[2], 1))

    @property
    def score(self) -> Estimate:
        """One that never reports its objective's statistic, such as a lap time, has lost."""
        if len(self.scores) > 1:
            return Estimate.of(self.scores)
        return Estimate(self.scores[0] if self.scores else -math.inf, 0.0)

    @property
    def size(self) -> float:
        """Of a score. Under self-play their mean is 0."""
        return float(np.abs(self.scores or 0).mean())


class _Rounds:
    """Plays trials until the time is up. The very first round sets the length of the others."""

    def __init__(self, trainer: Trainer, play_off: PlayOff, seconds: float) -> None:
        self._trainer, self._play_off, self._random = trainer, play_off, np.random.default_rng(0)
        self._deadline, self._seconds = time.monotonic() + seconds, seconds / _LEAST_ROUNDS
        self._ticks = self._episodes = 0
        self._longer = 1  # times, for a trial's later rounds: each must wait for its last episode
        self.cut_at: int | None = None  # ticks, if there is no time for whole episodes

    def begin(self, actor: Actor, given: ActionFilter | None) -> _Trial:
        self.play(trial := _Trial(actor, given))
        return trial

    def play(self, trial: _Trial) -> None:
        trainer, actor, times = self._trainer, trial.actor, self._longer if trial.rounds else 1
        model = export(actor, trainer.settings.network_settings.deterministic)
        policy = FrozenPolicy(Path(trainer.name), actor.spec, self._random, model=model)
        while (start := time.monotonic()) < self._deadline:
            played = self._play_off.play(
                trainer,
                Model(actor, trainer.settings),
                self._deadline if self._ticks else start + self._seconds,
                most_ticks=times * self._ticks or math.inf,
                exported=policy,
                episodes=times * self._episodes,
            )
            if played.is_spoiled or time.monotonic() >= self._deadline:
                continue
            if not self._ticks:
                self._measure(played, time.monotonic() - start)
            trial.scores += played.scores()
            trial.totals, trial.rounds = trial.totals + played.changes, trial.rounds + 1
            return
        raise _OutOfTime

    def _measure(self, first: Round, seconds: float) -> None:
        self.cut_at = None if first.is_whole else first.ticks
        self._ticks, self._episodes = self.cut_at or _SLOWER * first.ticks, len(first.scores())
        self._longer = _LONGER if 2 * seconds < self._seconds else 1


class _Search:
    """Bisects for the weakest filter that is smooth enough, or else the strongest harmless one.

    The favourite plays on until its score is sure, and the search goes on if it then loses.
    """

    def __init__(self, actor: Actor, smoothing: Smoothing, rounds: _Rounds) -> None:
        self._actor, self._smoothing, self._rounds = actor, smoothing, rounds
        self._trials: dict[float, _Trial] = {}  # by strength

    def run(self) -> _Trial | None:
        """None if every filter does harm, or if there is too little play to tell."""
        with suppress(_OutOfTime):
            self._own = self._before = self._rounds.begin(self._actor, None)
            if before := self._smoothing.before:
                # In mid-training a policy is far more random than it would have ended.
                quiet = None if self._smoothing.began_trained else ActionFilter()
                self._before = self._rounds.begin(actor_of(before), quiet)
            while self._own.scores and (best := self._bisect()) and not self._is_sure(best):
                self._rounds.play(best)
                for each in dict.fromkeys([self._own, self._before]):
                    if each.rounds < (best.rounds if each is self._standard else 2):
                        self._rounds.play(each)
        return self._favourite(is_final=True)

    @property
    def usual(self) -> NDArray[np.float64]:
        """The changes without any smoothing. The cost may have lowered the policy's own."""
        trials = [self._standard] if self._smoothing.began_trained else [self._own, self._before]
        return np.asarray(np.vstack([self._smoothing.usual, *(x.changes for x in trials)]).max(0))

    @property
    def has_lost_skill(self) -> bool:
        """In a fine-tuning."""
        return bool(self._trials) and self._does_harm(self._own, is_final=True)

    def left(self, trial: _Trial) -> float:
        """The share of those that it has, in the kind of action that has most."""
        return float(self._shares(trial).max())

    def _shares(self, trial: _Trial) -> NDArray[np.float64]:
        return trial.changes / np.maximum(self.usual, _FEW_CHANGES)

    @property
    def _standard(self) -> _Trial:
        """The weights that were fine-tuned, unless the policy has become a far better one."""
        has_gained = self._own.score.beats(self._before.score, by=_ANOTHER * self._own.size)
        return self._before if self._smoothing.began_trained and not has_gained else self._own

    def _bisect(self) -> _Trial | None:
        low, high = _STRENGTHS
        if self.left(self._of_strength(0.0)) > _AIM:
            for _ in range(_HALVINGS):
                trial = self._of_strength(strength := math.sqrt(low * high))
                if self._does_harm(trial) or self.left(trial) < _NEAR * _AIM:
                    high = strength
                elif self.left(trial) > _AIM:
                    low = strength
                else:
                    break
        return self._favourite()

    def _favourite(self, *, is_final: bool = False) -> _Trial | None:
        trials = [each for _, each in sorted(self._trials.items())]
        harmless = [each for each in trials if not self._does_harm(each, is_final=is_final)]
        least = min(map(self.left, harmless), default=0.0)
        enough = max(least, _AIM) if least <= _ENOUGH else least + _SMALL_GAIN
        return next((each for each in harmless if self.left(each) <= enough), None)

    def _of_strength(self, strength: float) -> _Trial:
        """A kind of action that is smooth enough at a strength of 0 gets no more."""
        if strength not in self._trials:
            rough = self._shares(self._trials[0]) > _AIM if strength else np.zeros(2)
            given = ActionFilter.of_strength(*(rough * strength).tolist())
            self._trials[strength] = self._rounds.begin(self._actor, given)
        return self._trials[strength]

    def _does_harm(self, trial: _Trial, *, is_final: bool = False) -> bool:
        standard, score = self._standard, trial.score
        margin = TOLERANCE * standard.size
        if not (is_final or len(trial.scores) >= _MOST_EPISODES):
            margin = max(margin, _CLEAR * math.hypot(standard.score.error, score.error))
        return standard.score.beats(score, by=margin)

    def _is_sure(self, trial: _Trial) -> bool:
        """However alike its episodes have been, the next one might fail."""
        standard, score, count = self._standard, trial.score, len(trial.scores)
        error = math.hypot(standard.score.error, score.error, standard.size / count)
        is_clear = (
            Estimate(score.mean - standard.score.mean, error).floor >= -TOLERANCE * standard.size
        )
        return count >= _MOST_EPISODES or (is_clear and trial.rounds > 1)
