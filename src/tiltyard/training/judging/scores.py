"""Scoring a behavior: how good it is now, when it was best, and whether to stop."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from statistics import stdev
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.agents import AgentTable, Episodes
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Stat, Steps
from tiltyard.training.judging.estimate import STANDARD_ERRORS, Estimate

_CHANGE = 0.25  # of a score's size: a jump at a resume that learning alone seldom makes
_COLLAPSE = 0.5  # of all that has been gained
_LEAST_LATEST = 10  # episodes of an open window, for it to say more than the closed one before
_MOST_WINDOWS = 100  # in a run, unless summaries are more frequent: longer windows are surer
# An episode is not waited for while this many times the usual number end. It may never do so.
_LONGEST_WAIT = 20


class WindowScore(NamedTuple):
    """The mean over one window of episodes. Higher is better here, whatever the objective."""

    step: int
    mean: float
    floor: float  # the least that the true mean is likely to be

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.mean, (self.mean - self.floor) / STANDARD_ERRORS)

    @property
    def without_luck(self) -> Estimate:
        """For the best of many windows, whose mean is higher than its weights deserve."""
        return self.estimate._replace(mean=self.floor)


class Verdict(NamedTuple):
    """The score of the model to ship."""

    estimate: Estimate
    episodes: int = 0  # of a play-off. Without one, the score is from training
    cut_at: int | None = None  # the ticks that count, if there was no time for whole episodes
    is_clear: bool | None = None  # its lead over the run's other models, if it had a rival


class ScoreTracker:
    """Scores windows of training that do not overlap, each within one lesson.

    A window lasts until the episodes that were under way at its start have ended. Otherwise, with
    many agents, it could hold only the short ones, which are often just the wins or the losses.
    """

    def __init__(
        self,
        settings: BehaviorSettings,
        agents: AgentTable,
        on_scores: Callable[[list[float]], None] | None = None,
    ) -> None:
        self._on_scores = on_scores  # for which higher is always better
        self._objective = objective = settings.objective
        self.agents = agents
        is_elo = objective.measure == "auto" and settings.self_play
        self.measure = "elo" if is_elo else objective.measure
        self.sign = -1 if objective.minimize else 1
        self._least_steps = min(settings.summary_freq, settings.max_steps // _MOST_WINDOWS)
        self._recent: deque[float] = deque(maxlen=objective.episodes)
        self._lessons: dict[str, int] | None = None
        self.best: WindowScore | None = None
        self._last_gain: WindowScore | None = None
        self.why_best_is_outdated: str | None = None  # for the saver, which moves its files
        self._expected: list[float] = []  # the last scores before a resume, until they are compared
        self._first: WindowScore | None = None  # since the contest began
        self._last: WindowScore | None = None
        self.verdict: Verdict | None = None  # from the end of training until any next update
        self._open_window(0)

    @property
    def score(self) -> float | None:
        return math.fsum(self._recent) / len(self._recent) if self._recent else None

    @property
    def shipped(self) -> float | None:
        """The score of the model to ship, as the user knows it."""
        return self.sign * self.verdict.estimate.mean if self.verdict else self.score

    @property
    def comparable(self) -> float | None:
        """Likewise, but never from episodes that were cut short, so that runs can be ranked."""
        has_winner = self.verdict and self.score is not None
        return self.shown(self.best) if has_winner and self.best else self.score

    @property
    def latest(self) -> Estimate | None:
        """Of the present weights, as far as training can say. Short episodes end first, and are
        often the bad ones, so an open window counts against them only if recent episodes agree.
        """
        if len(self._recent) < 2:
            return self._last and self._last.estimate
        recent = Estimate.of([self.sign * each for each in self._recent])
        return max(recent, self._window) if self._count >= _LEAST_LATEST else recent

    def enter(self, lessons: Mapping[str, int], step: int) -> None:
        """Scores from other lessons say nothing about these."""
        if lessons != self._lessons:
            self._lessons, self._expected = dict(lessons), []
            self._recent.clear()
            self.best = self._last_gain = self._first = self._last = None
            self.skip_window(step, is_playing=len(self.agents) > 0)

    def leave(self) -> None:
        """The next `enter` starts a new contest, even in the same lessons."""
        self._lessons = None

    def outdate(self, reason: str) -> None:
        """The game has changed, so the next `enter` starts a new contest."""
        self._lessons, self.why_best_is_outdated = None, reason

    def see_episodes(self, episodes: Episodes, elo: float | None) -> None:
        match self.measure:
            case "auto":
                self._add((episodes.reward + episodes.group_reward).tolist())
            case "reward":
                self._add(episodes.reward.tolist())
            case "group_reward":
                self._add(episodes.group_results.tolist())
            case "elo" if elo is not None:
                self._add([elo] * len(episodes.rows))

    def see_stats(self, stats: Sequence[Stat]) -> None:
        self._add([self.sign * each for each in self.of_stats(stats)])

    def of_stats(self, stats: Sequence[Stat]) -> list[float]:
        """The scores among them. Higher is better."""
        return [self.sign * stat.value for stat in stats if stat.name == self._objective.stat]

    def of_steps(self, steps: Steps) -> NDArray[np.float32] | None:
        """What each row adds to its episode's score, if rewards count. Higher is better."""
        if self.measure == "stat":
            return None
        parts = {"reward": steps.reward, "group_reward": steps.total_reward - steps.reward}
        return self.sign * parts.get(self.measure, steps.total_reward)

    def close_window(self, step: int, *, must_be_clear: bool = False) -> WindowScore | None:
        """Close the window, if it is long enough. It may become `best`, by a hair or clearly."""
        count, needed = self._count, self._objective.episodes
        if count < needed or step - self._opened_at < self._least_steps:
            return None
        is_patient = count < _LONGEST_WAIT * max(needed, len(self.agents))
        if is_patient and self.agents.oldest_episode < self._episodes_begun:
            return None
        if self._is_skipped:
            self._open_window(step)
            return None
        score = self._last = WindowScore(step, self._window.mean, self._window.floor)
        self._compare_with_expected(score.estimate, self._window.error * math.sqrt(count - 1))
        self._open_window(step)
        self._first = self._first or score
        if not (best := self.best) or (
            score.estimate.beats(best.estimate) if must_be_clear else score.floor > best.floor
        ):
            self.best = score
        if self._last_gain is None or score.floor > self._last_gain.mean:
            self._last_gain = score
        return score

    def shown(self, score: WindowScore) -> float:
        """Its score as the user knows it."""
        return self.sign * score.mean

    def is_collapse(self, score: WindowScore) -> bool:
        """Whether half of the gain is lost or, if the run began at its best, half of the score."""
        if not (self.best and self._first) or self.measure == "elo":
            return False
        best, first = self.best.without_luck, self._first.estimate
        gain = best.mean - first.mean if best.beats(first) else abs(best.mean)
        return best.beats(score.estimate, by=_COLLAPSE * gain)

    def go_back_to(self, state: Mapping[str, Any], step: int) -> None:
        """The weights have been replaced with those that had this state."""
        self._recent.clear()
        self._recent.extend(state.get("recent", ()))
        self.skip_window(step, is_playing=len(self.agents) > 0)

    def conclude(self, step: int, verdict: Verdict) -> None:
        """The weights of that step are the best. A resumed run must beat their score."""
        is_whole = verdict.cut_at is None and self.measure != "elo"
        known = self.best.estimate if self.best and self.best.step == step else self.latest
        score = verdict.estimate if is_whole else known or verdict.estimate
        self.best = WindowScore(step, score.mean, score.floor)
        self.verdict = verdict
        if self.measure == "elo":  # a play-off gives no rating
            self.verdict = Verdict(score, is_clear=verdict.is_clear)

    def reason_to_stop(self, score: WindowScore) -> str | None:
        target, patience = self._objective.target, self._objective.patience
        if target is not None and score.mean >= self.sign * target:
            return f"its score of {self.shown(score):.3f} has reached the target of {target:g}"
        if patience and self._last_gain and score.step - self._last_gain.step >= patience:
            return f"its score has not clearly improved since step {self._last_gain.step}"
        return None

    def state_dict(self) -> dict[str, Any]:
        return {
            "scale": self._scale,
            "lessons": self._lessons,
            "recent": list(self._recent),
            "expected": self._expected if self._count else [],
            "verdict": self.verdict and (tuple(self.verdict.estimate), *self.verdict[1:]),
            "first": self._first and tuple(self._first),
            "best": self.best and tuple(self.best),
            "last_gain": self._last_gain and tuple(self._last_gain),
        }

    def resume(self, state: Mapping[str, Any], best: Mapping[str, Any], change: str | None) -> None:
        """`best` is the state in the best checkpoint, which may be newer than the resumed one.

        `change` says why the game may no longer pay as it did.
        """
        if state.get("scale", self._scale) != self._scale:
            change = "the objective has changed"
        self.why_best_is_outdated = change
        if change or not state:
            return
        self._lessons = state["lessons"]
        self._recent.extend(state["recent"])
        self._expected = state.get("expected") or state["recent"]
        self._first = WindowScore(*state["first"]) if state.get("first") else None
        self.best = state["best"] and WindowScore(*state["best"])
        self._last_gain = state["last_gain"] and WindowScore(*state["last_gain"])
        if best.get("scale") == self._scale and best["lessons"] == self._lessons and best["best"]:
            self.best = WindowScore(*best["best"])
        if self.best and (verdict := state.get("verdict")):
            self.verdict = Verdict(Estimate(*verdict[0]), *verdict[1:])

    def _compare_with_expected(self, score: Estimate, spread: float) -> None:
        """A game can be edited with no change to any setting. The same policy then scores anew."""
        expected, self._expected = [self.sign * each for each in self._expected], []
        if len(expected) < 2 or self.measure == "elo":
            return
        before, spread_before = Estimate.of(expected), stdev(expected)
        jump = max(_CHANGE * abs(before.mean), spread_before / 2)
        has_shrunk = 0 < 3 * spread < spread_before and score.mean <= before.mean
        # Learning gives a rise too, but seldom out of a decline and straight past the record.
        record = self.best.estimate if self.best else before
        has_leapt = record.beats(before) and score.beats(record, by=_CHANGE * abs(record.mean))
        if before.beats(score, by=jump) or has_shrunk or has_leapt:
            self.why_best_is_outdated = (
                f"scores went from {self.sign * before.mean:.3g} (spread {spread_before:.3g}) to "
                f"{self.sign * score.mean:.3g} ({spread:.3g}) at the resume, "
                "as if the game had changed"
            )
            self.best = self._last_gain = self._first = None

    @property
    def _window(self) -> Estimate:
        mean = self._total / self._count
        variance = max(self._squares / self._count - mean * mean, 0.0)
        return Estimate(self.sign * mean, math.sqrt(variance / max(self._count - 1, 1)))

    @property
    def _scale(self) -> list[Any]:
        """Scores can be compared only if this is the same."""
        return [self.measure, self._objective.stat, self.sign]

    def _add(self, values: list[float]) -> None:
        if not self._count:
            self._episodes_begun = self.agents.episodes_begun
        if self._on_scores:
            self._on_scores([self.sign * value for value in values])
        self._recent.extend(values)
        self._count += len(values)
        self._total += sum(values)
        self._squares += sum(value * value for value in values)

    def skip_window(self, step: int, *, is_playing: bool = True) -> None:
        """The episodes under way began with another lesson or other weights."""
        self._open_window(step)
        self._is_skipped = is_playing

    def _open_window(self, step: int) -> None:
        self._opened_at, self._is_skipped = step, False
        self._episodes_begun = self._count = 0
        self._total = self._squares = 0.0
