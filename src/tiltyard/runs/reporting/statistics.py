"""Figures gathered between two summaries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Aggregation, Stat

# ML-Agents' TensorBoard tags, for those that more than one module names.
REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
EPISODE_LENGTH = "Environment/Episode Length"
REWARD_RATE = "Environment/Reward per 1000 Steps"  # until an episode has ended
ELO = "Self-play/ELO"

FEW_SUMMARIES = 10  # too few for a curve, so until then a run also writes early points


@dataclass(slots=True)
class StatValue:
    aggregation: Aggregation
    count: int = 0
    running: Any = 0.0  # may be a tensor on a device, which is read only for the summary
    values: list[float] = field(default_factory=list)  # kept for histograms alone

    @property
    def total(self) -> float:
        return float(self.running)

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def value(self) -> float:
        """What is plotted."""
        return self.total if self.aggregation is Aggregation.SUM else self.mean


class Statistics:
    def __init__(self) -> None:
        self._figures: dict[str, StatValue] = {}

    def add(self, tag: str, total: SupportsFloat, count: int = 1) -> None:
        """Count values towards an average, given their sum."""
        figure = self._figure(tag, Aggregation.AVERAGE)
        figure.running = figure.running + total
        figure.count += count

    def add_all(self, metrics: Mapping[str, SupportsFloat]) -> None:
        for tag, value in metrics.items():
            self.add(tag, value)

    def add_histogram(self, tag: str, values: NDArray[Any]) -> None:
        self._figure(tag, Aggregation.HISTOGRAM).values += values.tolist()
        self.add(tag, float(values.sum()), len(values))

    def set(self, tag: str, value: float) -> None:
        self._figures[tag] = StatValue(Aggregation.MOST_RECENT, 1, value)

    def add_from_game(self, stats: Iterable[Stat]) -> None:
        for name, value, aggregation in stats:
            if aggregation is Aggregation.MOST_RECENT:
                self.set(name, value)
                continue
            figure = self._figure(name, aggregation)
            figure.running += value
            figure.count += 1
            if aggregation is Aggregation.HISTOGRAM:
                figure.values.append(value)

    def get(self, tag: str) -> StatValue | None:
        return self._figures.get(tag)

    def values(self) -> dict[str, float]:
        return {tag: figure.value for tag, figure in self._figures.items()}

    def take(self) -> dict[str, StatValue]:
        """All figures since the last call."""
        figures, self._figures = self._figures, {}
        return figures

    def _figure(self, tag: str, aggregation: Aggregation) -> StatValue:
        if tag not in self._figures:
            self._figures[tag] = StatValue(aggregation)
        return self._figures[tag]


def summary_line(
    behavior: str, step: int, seconds: float, figures: Mapping[str, StatValue], training: bool
) -> str:
    """ML-Agents' console line, which users' scripts parse."""
    parts = [behavior, f"Step: {step}", f"Time Elapsed: {seconds:.3f} s"]
    if REWARD not in figures:
        parts.append("No episode was completed since last summary")
    else:
        parts.append(f"Mean Reward: {figures[REWARD].mean:.3f}")
        if GROUP_REWARD in figures:
            parts.append(f"Mean Group Reward: {figures[GROUP_REWARD].mean:.3f}")
        else:
            parts.append(f"Std of Reward: {np.std(figures[REWARD].values):.3f}")
    parts.append("Training" if training else "Not Training")
    if REWARD in figures and ELO in figures:
        parts.append(f"ELO: {figures[ELO].mean:.3f}")
    if REWARD not in figures and REWARD_RATE in figures:
        parts.append(f"Reward per 1,000 steps: {figures[REWARD_RATE].mean:.3f}")
    return ". ".join(parts) + "."


def outline(settings: Mapping[str, Any], depth: int = 0) -> str:
    """Settings as ML-Agents prints them: a tab, `key:`, a tab and the value."""
    lines = []
    for key, value in settings.items():
        text = f"\n{outline(value, depth + 1)}" if isinstance(value, Mapping) else value
        lines.append(f"\t{'  ' * depth}{key}:\t{text}")
    return "\n".join(lines)
