"""The arithmetic of a chart: thinning, smoothing, and merging seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiltyard.reports.history import Numbers, Series

MOST_POINTS = 200  # about one for every two pixels, however long the run

Line = tuple[Numbers, Numbers]


@dataclass(frozen=True)
class Band:
    """The mean and the extremes of the seeds that reached each `x`."""

    x: Numbers
    mean: Numbers
    low: Numbers
    high: Numbers
    has_all: NDArray[np.bool_]


def thinned(x: Numbers, y: Numbers) -> Line:
    """Reduce a line to at most `MOST_POINTS` points, by averaging neighbours."""
    starts = _starts(x)
    sizes = np.diff(starts, append=len(x))
    return np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts) / sizes


def extremes(y: Numbers) -> tuple[Numbers, Numbers]:
    """The lowest and highest of the values that `thinned` averages, which hides a brief fall."""
    return np.minimum.reduceat(y, _starts(y)), np.maximum.reduceat(y, _starts(y))


def _starts(values: Numbers) -> NDArray[np.int64]:
    return np.linspace(0, len(values), min(len(values), MOST_POINTS), endpoint=False).astype(int)


def smoothed(x: Numbers, y: Numbers) -> Line:
    """A Gaussian mean, a fiftieth of the run wide. It looks both ways, so it does not lag."""
    x, y = thinned(x, y)
    positions = np.arange(len(x))
    # Narrower towards the ends, where a one-sided mean would pull the line inwards.
    widths = np.minimum(len(x) / 50, np.minimum(positions, positions[::-1]) / 3 + 1e-9)
    weights = np.exp(-0.5 * ((positions - positions[:, None]) / widths[:, None]) ** 2)
    return x, y[0] + weights @ (y - y[0]) / weights.sum(axis=1)  # a constant stays exact


def band(lines: Sequence[Line], *, hold: bool = False) -> Band:
    """Merge seeds' lines. With `hold`, a line that has ended still counts, at its last value."""
    grid = np.unique(np.concatenate([x for x, _ in lines]))
    grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), MOST_POINTS)).astype(int)]
    table = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in lines])
    has_all = ~np.isnan(table).any(axis=0)
    if hold:
        table = np.array([np.interp(grid, x, y, left=np.nan) for x, y in lines])
    mean, low, high = (each(table, axis=0) for each in (np.nanmean, np.nanmin, np.nanmax))
    return Band(grid, mean, low, high, has_all)


def final(series: Series) -> float:
    """The mean over the last tenth of the steps, since the last summary alone is noisy."""
    last = series.steps[-1]
    weights = np.diff(series.steps.clip(min=0.9 * last), prepend=0.9 * last)
    return float(np.average(series.values, weights=weights) if last > 0 else series.values[-1])
