"""How much each of a search's parameters mattered, and which of its values did best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance

import numpy as np

from tiltyard.reports.charts import Chart, scatter
from tiltyard.runs.search import StoredParameter, StoredSearch
from tiltyard.wording import ending, setting

_MOST_DOTS = 250
_MOST_BINS = 5
_LEAST_SHARE = 0.03
_LABEL_ROOM = 30  # characters across a chart


@dataclass(frozen=True)
class _Bin:
    """The trials that share a choice, or a part of a range."""

    label: str
    left: float
    right: float
    scores: list[float]


def effect_charts(search: StoredSearch) -> list[Chart]:
    """A chart for each parameter, starting with the one that explains the most variance."""
    effects = [_effect(search, path, each) for path, each in search.parameters.items()]
    return [chart for _, chart in sorted(filter(None, effects), key=lambda each: -each[0])]


def explained(bins: Sequence[Sequence[float]]) -> float | None:
    """The share of variance between bins, less what chance alone would give: adjusted R²."""
    scores = [score for each in bins for score in each]
    if len(bins) < 2 or len(scores) < 2 * len(bins) or not (total := pvariance(scores)):
        return None
    within = sum(pvariance(each) * len(each) for each in bins) / (len(scores) - len(bins))
    return max(1 - within / (total * len(scores) / (len(scores) - 1)), 0.0)


def _by_chance(trials: int, bins: int) -> float:
    """About two standard deviations of `explained`, for a parameter that does nothing."""
    return 2 * math.sqrt(2 * (bins - 1) / ((trials - bins) * (trials + 1)))


def _effect(search: StoredSearch, path: str, axis: StoredParameter) -> tuple[float, Chart] | None:
    trials = [
        (trial.parameters[path], trial.score, trial.state == "complete")
        for trial in search.trials
        if trial.score is not None and path in trial.parameters
    ]
    if not trials:
        return None
    values, scores, complete = zip(*trials, strict=True)
    labels, key = [], ""
    if axis.choices is None and all(isinstance(value, int | float) for value in values):
        positions, bins = list(values), _range_bins(values, scores)
    else:
        names = [setting(value) for value in values]
        labels = list(dict.fromkeys([*map(setting, axis.choices or ()), *names]))
        positions, bins = _choices(labels, names, scores)
        if len(labels) * (max(map(len, labels)) + 1) > _LABEL_ROOM:
            key = " ".join(f"{n}: {label}." for n, label in enumerate(labels, 1))
            every = math.ceil(3 * len(labels) / _LABEL_ROOM)
            labels = ["" if n % every else str(n + 1) for n in range(len(labels))]

    dots = list(zip(positions, scores, complete, strict=True))
    svg = scatter(
        dots[:: math.ceil(len(dots) / _MOST_DOTS)],
        [(each.left, each.right, fmean(each.scores)) for each in bins],
        log=axis.log and not labels and min(positions) > 0,
        labels=labels,
    )
    share = explained([each.scores for each in bins])
    best = (min if search.objective.minimize else max)(bins, key=lambda each: fmean(each.scores))
    if share is None:
        finding = "Too few trials, or too alike, to tell."
    elif share < max(_by_chance(len(scores), len(bins)), _LEAST_SHARE):
        finding = "No clear effect."
    else:
        finding = f"Explains {share:.0%} of the variance. Best on average: {best.label}."
    return share or 0.0, Chart(ending(path, search.parameters), f"{finding} {key}".strip(), svg)


def _choices(
    labels: list[str], names: Sequence[str], scores: Sequence[float]
) -> tuple[list[float], list[_Bin]]:
    """Where each trial's dot goes, spread out so that equal scores show, and the bins."""
    spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(names))
    positions = [labels.index(name) + shift for name, shift in zip(names, spread, strict=True)]
    bins = [
        _Bin(label, n - 0.3, n + 0.3, [s for s, x in zip(scores, names, strict=True) if x == label])
        for n, label in enumerate(labels)
    ]
    return positions, [each for each in bins if each.scores]


def _range_bins(values: Sequence[float], scores: Sequence[float]) -> list[_Bin]:
    """Bins of about as many trials each. Equal values stay together."""
    x, y = np.array(values, float), np.array(scores)
    distinct = np.unique(x)
    if len(distinct) <= _MOST_BINS and 2 * len(distinct) <= len(x):  # a grid's points
        edges = distinct[1:]
    else:
        count = min(math.isqrt(len(x)), _MOST_BINS)
        edges = np.quantile(x, np.arange(1, count) / count)
    positions, bins = np.searchsorted(edges, x, side="right"), []
    for place in np.unique(positions):
        low, high = x[positions == place].min(), x[positions == place].max()
        label = " to ".join(dict.fromkeys(setting(end, figures=4) for end in (low, high)))
        bins.append(_Bin(label, low, high, y[positions == place].tolist()))
    return bins
