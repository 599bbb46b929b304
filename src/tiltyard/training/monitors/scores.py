"""Scoring a behavior: how good it is now, when it was best, and whether to stop."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from tiltyard.acting.agents import AgentTable, Episodes
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Stat

_STANDARD_ERRORS = 2.0
_CHANGE = 3.0  # standard errors, or times the spread, that show a change to the game
_REFINING_CHANGE = 0.25  # of the mean, which it must also move by if the policy's noise may have
_MOST_WINDOWS = 100  # in a run, unless summaries are more frequent: longer windows are surer
# An episode is not waited for while this many times the usual number end. It may never do so.
_LONGEST_WAIT = 20


class WindowScore(NamedTuple):
    """The mean over one window of episodes. Higher is better here, whatever the objective."""

    step: int
    mean: float
    floor: float  # the least that the true mean is likely to be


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
        self._agents = agents
        is_elo = objective.measure == "auto" and settings.self_play
        self._measure = "elo" if is_elo else objective.measure
        self._sign = -1 if objective.minimize else 1
        self._least_steps = min(settings.summary_freq, settings.max_steps // _MOST_WINDOWS)
        self._recent: deque[float] = deque(maxlen=objective.episodes)
        self._lessons: dict[str, int] | None = None
        self.best: WindowScore | None = None
        self._last_gain: WindowScore | None = None
        self.why_best_is_outdated: str | None = None  # for the saver, which moves its files
        self._suspicion: str | None = None  # the same, for when the best is next beaten
        self._expected: list[float] = []  # the last scores before a resume, until they are compared
        self._was_refining = False
        self._open_window(0)

    @property
    def score(self) -> float | None:
        return math.fsum(self._recent) / len(self._recent) if self._recent else None

    def enter(self, lessons: Mapping[str, int], step: int) -> None:
        """Scores from other lessons say nothing about these."""
        if lessons != self._lessons:
            self._lessons, self.best, self._last_gain = dict(lessons), None, None
            self._expected = []
            self._open_window(step)
            self._spans_lessons = len(self._agents) > 0

    def outdate(self, reason: str) -> None:
        """The game has changed, so the next `enter` starts a new contest."""
        self._lessons, self.why_best_is_outdated = None, reason

    def see_episodes(self, episodes: Episodes, elo: float | None) -> None:
        match self._measure:
            case "auto":
                self._add((episodes.reward + episodes.group_reward).tolist())
            case "reward":
                self._add(episodes.reward.tolist())
            case "group_reward":
                self._add(episodes.group_results.tolist())
            case "elo" if elo is not None:
                self._add([elo] * len(episodes.rows))

    def see_stats(self, stats: Sequence[Stat]) -> None:
        self._add([stat.value for stat in stats if stat.name == self._objective.stat])

    def close_window(self, step: int) -> WindowScore | None:
        """Close the window, if it is long enough. It may become `best`."""
        count, needed = self._count, self._objective.episodes
        if count < needed or step - self._opened_at < self._least_steps:
            return None
        is_patient = count < _LONGEST_WAIT * max(needed, len(self._agents))
        if is_patient and self._agents.oldest_episode < self._episodes_begun:
            return None
        if self._spans_lessons:  # its first episodes began in the lesson before
            self._open_window(step)
            return None
        mean = self._total / count
        variance = max(self._squares / count - mean * mean, 0.0)
        error = math.sqrt(variance / max(count - 1, 1))
        score = WindowScore(step, self._sign * mean, self._sign * mean - _STANDARD_ERRORS * error)
        self._open_window(step)
        self._compare_with_expected(mean, error, math.sqrt(variance))
        if self.best is None or score.floor > self.best.floor:
            self.best = score
            self.why_best_is_outdated = self.why_best_is_outdated or self._suspicion
            self._suspicion = None
        if self._last_gain is None or score.floor > self._last_gain.mean:
            self._last_gain = score
        return score

    def shown(self, score: WindowScore) -> float:
        """Its score as the user knows it."""
        return self._sign * score.mean

    def has_since_beaten(self, score: WindowScore) -> bool:
        """Whether the open window, and the latest episodes, are clearly better so far."""
        if self.score is None or not self._count:
            return False
        ceiling = score.mean + (score.mean - score.floor)
        return min(self._sign * self._total / self._count, self._sign * self.score) > ceiling

    def reason_to_stop(self, score: WindowScore) -> str | None:
        target, patience = self._objective.target, self._objective.patience
        if target is not None and score.mean >= self._sign * target:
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
            "best": self.best and tuple(self.best),
            "last_gain": self._last_gain and tuple(self._last_gain),
        }

    def resume(
        self,
        state: Mapping[str, Any],
        best: Mapping[str, Any],
        change: str | None,
        *,
        was_refining: bool,
    ) -> None:
        """`best` is the state in the best checkpoint, which may be newer than the resumed one.

        `change` says why the game may no longer pay as it did. A learner that `was_refining` gets
        its noise back with a new budget, so its scores may shift in the same game.
        """
        if state.get("scale", self._scale) != self._scale:
            change = "the objective has changed"
        self.why_best_is_outdated = change
        if change or not state:
            return
        self._lessons, self._was_refining = state["lessons"], was_refining
        self._recent.extend(state["recent"])
        self._expected = state.get("expected") or state["recent"]
        self.best = state["best"] and WindowScore(*state["best"])
        self._last_gain = state["last_gain"] and WindowScore(*state["last_gain"])
        if best.get("scale") == self._scale and best["lessons"] == self._lessons and best["best"]:
            self.best = WindowScore(*best["best"])

    def _compare_with_expected(self, mean: float, error: float, spread: float) -> None:
        """A game can be edited with no change to any setting. The same policy then scores anew."""
        expected, self._expected = self._expected, []
        if len(expected) < 2 or self._measure == "elo":
            return
        before, spread_before = fmean(expected), stdev(expected)
        noise = math.hypot(error, spread_before / math.sqrt(len(expected)))
        slack = _REFINING_CHANGE if self._was_refining else 1e-6
        has_moved = abs(mean - before) > _CHANGE * noise + slack * abs(before)
        has_shrunk = 0 < _CHANGE * spread < spread_before and not self._was_refining
        has_grown = spread > _CHANGE * spread_before > 0 and not self._was_refining
        if has_moved or has_shrunk or has_grown:
            self._suspicion = (
                f"scores went from {before:.3g} (spread {spread_before:.3g}) to {mean:.3g} "
                f"({spread:.3g}) at the resume, as if the game had changed"
            )
            if has_shrunk or (has_moved and self._sign * mean < self._sign * before):
                self.best = self._last_gain = None  # it could not be beaten on the new scale

    @property
    def _scale(self) -> list[Any]:
        """Scores can be compared only if this is the same."""
        return [self._measure, self._objective.stat, self._sign]

    def _add(self, values: list[float]) -> None:
        if not self._count:
            self._episodes_begun = self._agents.episodes_begun
        if self._on_scores:
            self._on_scores([self._sign * value for value in values])
        self._recent.extend(values)
        self._count += len(values)
        self._total += sum(values)
        self._squares += sum(value * value for value in values)

    def _open_window(self, step: int) -> None:
        self._opened_at, self._spans_lessons = step, False
        self._episodes_begun = self._count = 0
        self._total = self._squares = 0.0
