"""One behavior's part of the page, across all the runs that trained it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.redaction import redacted
from tiltyard.reports import headlines, tags
from tiltyard.reports.charts import COLOURS, Chart, curves
from tiltyard.reports.curves import final
from tiltyard.reports.groups import Group
from tiltyard.reports.history import Series
from tiltyard.runs.reporting.estimates import bootstrap_interval
from tiltyard.runs.reporting.statistics import ELO, GROUP_REWARD, REWARD, REWARD_RATE
from tiltyard.wording import counted, setting

_MOST_CHARTS = 36  # of one topic: a game may report hundreds of statistics
_MOST_MARKS = 20


@dataclass(frozen=True)
class SeedScores:
    seeds: list[float]

    @property
    def mean(self) -> float:
        return fmean(self.seeds)

    @property
    def interval(self) -> tuple[float, float] | None:
        return bootstrap_interval(self.seeds)


@dataclass(frozen=True)
class Row:
    """How a group ended. Steps and seconds are means over its seeds."""

    group: Group
    colour: str | None
    scores: dict[str, SeedScores]
    steps: float
    seconds: float


class BehaviorSection:
    def __init__(self, name: str, groups: Sequence[Group]) -> None:
        self.name = name
        self._groups = [group for group in groups if group.histories(name)]
        self.is_training = any(group.is_training for group in self._groups)
        self.measures = {tag: label for tag, label in tags.SCORES.items() if self._is_scored(tag)}
        # Runs are compared on the first measure that the most of them have.
        self._lead = max(self.measures, key=lambda tag: len(self._having(tag)), default="")
        best = sorted(self._groups, key=self._lead_score, reverse=True)[: len(COLOURS)]
        self.charted = [group for group in self._groups if group in best]
        self._colours = dict(zip(self.charted, COLOURS, strict=False))
        self.rows = [self._row(group) for group in self._groups]

    def headline(self) -> str:
        if not self._lead and self.is_training:
            return "No episode has ended yet, so there is no reward to show."
        if not self._lead:
            return (
                "No episode had ended by the last summary, so there is no reward to show. "
                "Check that the agent calls EndEpisode, or has a Max Step."
            )
        measure, scored = self.measures[self._lead], self._having(self._lead)
        if len(scored) == 1:
            whose = f" in “{scored[0].name}”" if len(self._groups) > 1 else ""
            seeds = scored[0].series(self.name, self._lead)
            return headlines.progress(measure + whose, seeds, is_training=scored[0].is_training)
        finals = [(group.name, self._finals(group, self._lead)) for group in scored]
        caveat = " Each run is rated only against its own past." if self._lead == ELO else ""
        return headlines.comparison(measure, finals, is_training=self.is_training) + caveat

    def score_charts(self) -> Iterator[Chart]:
        marks = self._lesson_changes()
        lessons = " Dashed lines mark new lessons." if marks else ""
        for tag, label in self.measures.items():
            if seeds := self._seeds(tag):
                by_step = curves(seeds, large=True, marks=marks)
                yield Chart(f"{label} by step", tags.caption(tag) + lessons, by_step)
                by_time = curves(seeds, large=True, by_time=True)
                yield Chart(f"{label} by time", "Pauses between sessions are left out.", by_time)

    def topics(self) -> Iterator[tuple[tags.Topic, list[Chart], int]]:
        """Each topic, its charts, and how many more there was no room for."""
        rest = [t for t in self._tags() if t not in tags.SCORES and not self._is_fixed_parameter(t)]
        for topic in (tags.LEARNING, tags.GAME, tags.DETAILS):
            if own := [tag for tag in rest if tags.topic(tag) == topic]:
                charts = [self._chart(tag) for tag in own[:_MOST_CHARTS]]
                yield topic, charts, len(own) - len(charts)

    def settings(self) -> tuple[list[tuple[str, list[str]]], list[tuple[str, str]]]:
        """The settings that differ between the charted groups, and those that they share."""
        known = [group.settings for group in self.charted if group.settings]
        differing, shared = [], []
        for keys in dict.fromkeys(keys for settings in known for keys in settings):
            first = known[0].get(keys)
            if all(settings.get(keys) == first for settings in known):
                shared.append((self._path(keys), setting(redacted(first, keys[-1]))))
            else:
                values = [_cell(group, keys) for group in self.charted]
                differing.append((self._path(keys), values))
        return differing, shared

    def legend(self) -> str:
        parts = ["Lines are lightly smoothed."]
        if any(len(group.runs) > 1 for group in self.charted):
            parts.append(
                "Each is the mean of its seeds, in a band from the lowest to the highest, "
                "and is dotted where some seeds had ended."
            )
        if hidden := len(self._groups) - len(self.charted):
            parts.append(f"The charts leave out the lowest {counted(hidden, 'row')} of the table.")
        return " ".join(parts)

    def _row(self, group: Group) -> Row:
        histories = group.histories(self.name)
        finals = {tag: self._finals(group, tag) for tag in self.measures}
        return Row(
            group,
            self._colours.get(group),
            scores={tag: SeedScores(seeds) for tag, seeds in finals.items() if seeds},
            steps=fmean(each.steps for each in histories),
            seconds=fmean(each.seconds for each in histories),
        )

    def _chart(self, tag: str) -> Chart:
        svg = curves(self._seeds(tag), whole=tag.startswith(tags.LESSON))
        return Chart(tags.title(tag), tags.caption(tag), svg)

    def _tags(self) -> list[str]:
        histories = (each for group in self.charted for each in group.histories(self.name))
        return sorted({tag for each in histories for tag in each.series}, key=tags.order)

    def _seeds(self, tag: str) -> dict[str, list[Series]]:
        found = {colour: group.series(self.name, tag) for group, colour in self._colours.items()}
        return {colour: seeds for colour, seeds in found.items() if seeds}

    def _having(self, tag: str) -> list[Group]:
        return [group for group in self._groups if group.series(self.name, tag)]

    def _finals(self, group: Group, tag: str) -> list[float]:
        return [final(each) for each in group.series(self.name, tag)]

    def _lead_score(self, group: Group) -> float:
        return fmean(self._finals(group, self._lead) or [-np.inf])

    def _is_scored(self, tag: str) -> bool:
        found = [each for group in self._groups for each in group.series(self.name, tag)]
        if tag == REWARD_RATE and self._having(REWARD):  # the first episodes were only long
            return False
        # POCA reports a group reward of 0 for a game that gives none.
        return any(tag != GROUP_REWARD or each.values.any() for each in found)

    def _is_fixed_parameter(self, tag: str) -> bool:
        """Whether `tag` is the lesson of a parameter with no curriculum, which is always 0."""
        second = ("environment_parameters", tag.removeprefix(tags.LESSON), "curriculum", 1)
        return (
            tag.startswith(tags.LESSON)
            and not any(each.values.any() for seeds in self._seeds(tag).values() for each in seeds)
            and not any(keys[:4] == second for group in self.charted for keys in group.settings)
        )

    def _lesson_changes(self) -> list[float]:
        """The steps at which lessons began. Empty for several runs, whose marks would mix."""
        history, *others = (each for group in self._groups for each in group.histories(self.name))
        lessons = [each for tag, each in history.series.items() if tag.startswith(tags.LESSON)]
        steps = {step for each in lessons for step in each.steps[1:][np.diff(each.values) != 0]}
        return [] if others or len(steps) > _MOST_MARKS else sorted(steps)

    def _path(self, keys: KeyPath) -> str:
        return ".".join(map(str, keys[2:] if keys[:2] == ("behaviors", self.name) else keys))


def _cell(group: Group, keys: KeyPath) -> str:
    if not group.settings:
        return "unknown"
    if keys not in group.settings:
        return "not set"
    return setting(redacted(group.settings[keys], keys[-1]))
