"""How sure one can be of a mean of a few scores."""

import math
from collections.abc import Sequence
from statistics import stdev

import numpy as np

FEWEST_SCORES = 5  # with fewer, an interval is too narrow: it never reaches beyond the scores
_RESAMPLES = 2000


def standard_error(scores: Sequence[float]) -> float:
    """Of the mean of two or more."""
    return stdev(scores) / math.sqrt(len(scores))


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean of the middle half. A score that straddles a quartile counts in part."""
    edges = np.linspace(0, 1, len(scores) + 1).clip(0.25, 0.75)
    return float(2 * np.diff(edges) @ np.sort(scores))


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """A 95% percentile interval for the mean, if there are enough scores."""
    if len(scores) < FEWEST_SCORES:
        return None
    random, values = np.random.default_rng(0), np.asarray(scores, np.float64)
    means = [random.choice(values, len(values)).mean() for _ in range(_RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
