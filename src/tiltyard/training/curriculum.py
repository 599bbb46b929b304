"""Which lesson each environment parameter is in."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tiltyard.acting.agents import Episodes
from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.sections.parameters import CompletionCriteria, Lesson, Parameter, Sampler
from tiltyard.diagnosis import evidence
from tiltyard.envs.environment import Stat

logger = logging.getLogger(__name__)

_SMOOTHING = 0.25  # the weight of the earlier value

_Series = tuple[str, str, str | None]  # behavior, measure, stat


def _series(criteria: CompletionCriteria) -> _Series:
    return criteria.behavior, criteria.measure, criteria.stat


class Curriculum:
    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._parameters = dict(parameters)
        self.lessons = dict.fromkeys(parameters, 0)
        self._smoothed: dict[str, float] = {}  # within the current lesson
        self._best: dict[str, float] = {}  # likewise
        lessons = [lesson for each in parameters.values() for lesson in each.curriculum]
        all_criteria = [each.completion_criteria for each in lessons if each.completion_criteria]
        self.is_active = bool(all_criteria)

        # A behavior's windows are as long as the longest lesson that names it.
        self._windows: dict[_Series, deque[float]] = {}
        for criteria in all_criteria:
            behavior = criteria.behavior
            size = max(1, *(c.min_lesson_length for c in all_criteria if c.behavior == behavior))
            self._windows[behavior, "reward", None] = deque(maxlen=size)
            # A rating already sums up many games.
            self._windows[_series(criteria)] = deque(
                maxlen=1 if criteria.measure == "elo" else size
            )
        self._fresh: set[_Series] = set()
        self._stat_series = [series for series in self._windows if series[2] is not None]
        self._stats_reported: set[str] = set()

    @property
    def samplers(self) -> dict[str, Sampler]:
        return {name: self._lesson(name).value for name in self._parameters}

    @property
    def is_in_last_lessons(self) -> bool:
        return not any(self._lesson(name).completion_criteria for name in self._parameters)

    def start_at(self, lesson: int) -> None:
        """Put every curriculum in that lesson, or in its last if it has fewer."""
        lessons = dict.fromkeys(self._parameters, lesson)
        self.forget_results()
        self.load_state_dict({"lessons": lessons, "smoothed": {}, "windows": {}})
        if lesson > max(self.lessons.values(), default=0):
            logger.warning("No curriculum has a lesson %d, so each starts at its last.", lesson)

    def move(self, name: str, lesson: int, parameter: Parameter | None = None) -> None:
        """Put one parameter in that lesson, of a new curriculum if one is given."""
        self._parameters[name], self.lessons[name] = parameter or self._parameters[name], lesson
        self._smoothed.pop(name, None)
        self._best.pop(name, None)
        self.forget_results()
        self.announce([name])

    def forget_results(self) -> None:
        self._fresh.clear()
        for window in self._windows.values():
            window.clear()

    def see_episodes(self, behavior: str, episodes: Episodes, elo: float | None) -> None:
        if (behavior, "reward", None) in self._windows:
            self._extend((behavior, "reward", None), episodes.reward.tolist())
            self._extend((behavior, "group_reward", None), episodes.group_results.tolist())
            self._extend((behavior, "elo", None), [] if elo is None else [elo])

    def see_stats(self, stats: Sequence[Stat]) -> None:
        for series in self._stat_series:
            self._stats_reported.update(stat.name for stat in stats)
            self._extend(series, [stat.value for stat in stats if stat.name == series[2]])

    def advance(self, progress: Mapping[str, float]) -> list[CompletionCriteria]:
        """Move past every lesson that is complete, and return the criteria that were met."""
        met = []
        for name in self._parameters:
            criteria = self._lesson(name).completion_criteria
            value = self._measure(name, criteria, progress) if criteria else -math.inf
            if value > self._best.get(name, -math.inf):
                self._best[name] = value
            if criteria and value > criteria.threshold:
                met.append(criteria)
                self.lessons[name] += 1
                self._smoothed.pop(name, None)
                del self._best[name]
                self.announce([name])
        self._fresh.clear()
        if met:  # results from before the change say nothing about the new lessons
            self.forget_results()
        return met

    def waiting_for(self, behavior: str) -> list[evidence.Lesson]:
        """The present lessons that this behavior must pass."""
        return [
            evidence.Lesson(
                parameter=name,
                name=lesson.name,
                measure=criteria.stat or criteria.measure,
                threshold=criteria.threshold,
                best=self._best.get(name),
            )
            for name in self._parameters
            if (criteria := (lesson := self._lesson(name)).completion_criteria)
            if criteria.behavior == behavior
        ]

    def announce(self, names: Iterable[str]) -> None:
        for name in names:
            lesson = self._lesson(name)
            message = "Parameter '%s' is in lesson '%s' and has value '%s'."
            logger.info(message, name, lesson.name, lesson.value)

    def warn_of_unreported(self) -> None:
        for stat in {str(series[2]) for series in self._stat_series} - self._stats_reported:
            guess = did_you_mean(stat, self._stats_reported)
            logger.warning(
                "A lesson waits for the stat %r, which the game never sent.%s", stat, guess
            )

    def state_dict(self) -> dict[str, Any]:
        windows = {series: list(window) for series, window in self._windows.items()}
        return {"lessons": self.lessons, "smoothed": self._smoothed, "windows": windows}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The config may have gained or lost parameters and lessons since."""
        for name in self._parameters.keys() & state["lessons"].keys():
            last = len(self._parameters[name].curriculum) - 1
            self.lessons[name] = min(state["lessons"][name], last)
        self._smoothed = dict(state["smoothed"])
        for series, window in self._windows.items():
            window.extend(state["windows"].get(series, ()))

    def _lesson(self, name: str) -> Lesson:
        return self._parameters[name].curriculum[self.lessons[name]]

    def _extend(self, series: _Series, values: list[float]) -> None:
        if values and series in self._windows:
            self._windows[series].extend(values)
            self._fresh.add(series)

    def _measure(
        self, name: str, criteria: CompletionCriteria, progress: Mapping[str, float]
    ) -> float:
        """Minus infinity while there is too little to judge by."""
        if len(self._windows[criteria.behavior, "reward", None]) < criteria.min_lesson_length:
            return -math.inf
        if criteria.measure == "progress":
            return progress.get(criteria.behavior, -math.inf)
        # Only news moves the measure. Smoothing at every step would hardly smooth at all.
        if _series(criteria) not in self._fresh:
            return -math.inf
        window = self._windows[_series(criteria)]
        mean = sum(window) / len(window)
        if not criteria.signal_smoothing:
            return mean
        # Starting from 0, as ML-Agents does, would flatter negative rewards.
        self._smoothed[name] = _SMOOTHING * self._smoothed.get(name, mean) + (1 - _SMOOTHING) * mean
        return self._smoothed[name]
