"""Measuring a model's skill by play: on the way from random play to the original, or by wins."""

import math
from collections.abc import Callable
from functools import partial
from statistics import fmean

import onnx

from tiltyard.acting.outcomes import Referee
from tiltyard.errors import GameError, RunError
from tiltyard.models.in_game import InGame
from tiltyard.playback.matches.pairing import Contest, Teams, shown_teams
from tiltyard.training.judging.estimate import Estimate

_FIRST_EPISODES = 50
_ERROR_OF_ENDS = 0.02  # the standard error to which the scale's two ends are measured
_UNSEEN = 2.0  # what one more episode might add to the results, however alike they have been
_TINY = 1e-12


class Trial:
    """One model's results so far. `play` gives independent ones, from so many new episodes."""

    def __init__(self, play: Callable[[int], list[float]], most: int) -> None:
        self._play, self._most = play, most
        self._results: list[float] = []
        self.episodes = 0
        self.play_more()

    @property
    def estimate(self) -> Estimate:
        results = self._results
        return Estimate.of(results) if len(results) > 1 else Estimate(results[0], math.inf)

    def play_more(self) -> bool:
        """False once it has had all its episodes."""
        count = min(max(self.episodes // 2, _FIRST_EPISODES), self._most - self.episodes)
        if count:
            self._results += self._play(count)
            self.episodes += count
        return count > 0


class SkillScale:
    """`lowest` and `highest` are the skills of random play and of the `original`."""

    def __init__(self, game: InGame, original: onnx.ModelProto, most_episodes: int) -> None:
        self._game, self._original, self._most = game, original, most_episodes
        self._teams: Teams = shown_teams(game.environment, game.policies(None))
        self.has_sides, self._referee = len(self._teams) > 1, Referee()
        self._random, self._best = self.trial(None), self.trial(original)
        for end in (self._best, self._random):
            while self.skill(end).error > _ERROR_OF_ENDS and end.play_more():
                pass
        low, high = self._random.estimate, self._best.estimate
        if not high.beats(low):
            raise RunError(
                f"The model of {game.name!r} is not clearly better than random play: it scores "
                f"{high.mean:.3g}, against {low.mean:.3g}. Train for longer, or raise --episodes."
            )
        self.lowest, self.highest = self.skill(self._random), self.skill(self._best)
        if all(game.name in names for names in self._teams.values()) and len(self._teams) == 2:
            self.highest = Estimate(0.5, 0.0)  # against itself

    def trial(self, model: onnx.ModelProto | None, deterministic: bool = False) -> Trial:
        """If it is `deterministic`, so are its opponents, as in a match."""
        play = self._points if self.has_sides else self._rewards
        return Trial(partial(play, model, deterministic), self._most)

    def skill(self, trial: Trial) -> Estimate:
        low, high = (
            (0, 1) if self.has_sides else (self._random.estimate.mean, self._best.estimate.mean)
        )
        (mean, error), way = trial.estimate, max(high - low, _TINY)
        return Estimate((mean - low) / way, math.hypot(error / way, _UNSEEN / trial.episodes))

    def with_error_of_ends(self, skill: Estimate) -> Estimate:
        """A share of the way is only as sure as the way's two ends."""
        if self.has_sides:
            return skill
        share = skill.mean
        errors = skill.error, (1 - share) * self.lowest.error, share * self.highest.error
        return Estimate(share, math.hypot(*errors))

    def _rewards(
        self, model: onnx.ModelProto | None, deterministic: bool, episodes: int
    ) -> list[float]:
        """Groupmates' rewards are not independent, so each group gives one."""
        sample = self._game.play(model, episodes, deterministic).samples[self._game.name]
        if not sample.finished:
            raise GameError(f"No episode of {self._game.name!r} has ended, so it has no score.")
        return [fmean(each) for each in sample.rewards_by(lambda x: x.cluster).values()]

    def _points(
        self, model: onnx.ModelProto | None, deterministic: bool, episodes: int
    ) -> list[float]:
        """Against the original. Without the other sides' behaviors, it plays only its own side."""
        game, teams = self._game, self._teams.values()
        allies = set().union(*(names for names in teams if game.name in names))
        ours = game.policies(model, deterministic, without=set().union(*teams) - allies)
        contest = Contest(
            ours, game.policies(self._original, deterministic), ("", ""), self._referee
        )
        contest.play(game.environment, self._teams, episodes, game.max_decisions)
        result = contest.result()
        return [1.0] * result.wins + [0.5] * result.draws + [0.0] * result.losses
