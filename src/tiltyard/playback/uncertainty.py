"""How far a mean reward can be trusted, and whether several differ.

All take *clusters*: lists of rewards that may depend on one another, as groupmates' do. Separate
clusters are independent. All simulate from a fixed seed, so the same rewards get the same answer.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Clusters = Sequence[Sequence[float]]

FEWEST_CLUSTERS = 10  # with fewer, the interval misses too often
NOISE = 0.05  # the p-value from which a difference is put down to chance
_DRAWS = 4000
_NUMBERS_AT_ONCE = 1_000_000


def mean_interval(clusters: Clusters, *, symmetric: bool = False) -> tuple[float, float] | None:
    """A 95% interval for the mean reward, unless the clusters are too few or all alike.

    Rewards are often lopsided, with a rare failure among successes, and there Student's interval
    and the plain bootstrap are too narrow. This is the Bayesian bootstrap with one cluster added:
    as bad as the worst for the lower end, and as good as the best for the upper. For rewards of 0
    and 1, that is Clopper and Pearson's exact interval. If it is `symmetric`, both added clusters
    are as far from the mean as the furthest.
    """
    if len(clusters) < FEWEST_CLUSTERS:
        return None
    totals, sizes = _summed(clusters)
    means = totals / sizes
    if np.isclose(means.min(), means.max(), rtol=1e-9, atol=0):
        return None
    worst, best, mean = means.min(), means.max(), totals.sum() / sizes.sum()
    if symmetric:
        worst, best = min(worst, 2 * mean - best), max(best, 2 * mean - worst)
    random, lows, highs = np.random.default_rng(0), [], []
    for draws in _batches(len(clusters)):
        weights = random.standard_exponential((draws, len(clusters)))
        added = sizes.mean() * random.standard_exponential(draws)
        total, size = weights @ totals, weights @ sizes + added
        lows.append((total + added * worst) / size)
        highs.append((total + added * best) / size)
    low, high = np.quantile(np.concatenate(lows), 0.025), np.quantile(np.concatenate(highs), 0.975)
    return float(low), float(high)


def difference_interval(first: Clusters, second: Clusters) -> tuple[float, float] | None:
    """A 95% interval for the first's mean reward minus the second's, unless they are too few.

    Clusters are paired by their order, so luck that both had from the same seed cancels out. It
    holds too if they shared none. Each pair's term is its effect on the difference to first order,
    which for clusters of one size is just the difference between their means.
    """
    if min(len(first), len(second)) < FEWEST_CLUSTERS:
        return None
    pairs = max(len(first), len(second))

    def effects(clusters: Clusters) -> NDArray[np.float64]:
        totals, sizes = (np.pad(each, (0, pairs - len(clusters))) for each in _summed(clusters))
        mean = totals.sum() / sizes.sum()
        return np.asarray(mean + (totals - mean * sizes) / sizes.mean())

    terms = effects(first) - effects(second)
    # Either might have had a rare failure, so one alone must not tell them apart.
    return mean_interval(terms[:, None].tolist(), symmetric=True) or (float(terms.mean()),) * 2


def chance_of_difference(samples: Sequence[Clusters]) -> float:
    """The p-value of a permutation test that all the samples come from one distribution.

    It is how often dealing the clusters out afresh spreads the samples' means at least as widely.
    """
    totals, sizes = _summed([cluster for sample in samples for cluster in sample])
    totals -= sizes * totals.sum() / sizes.sum()
    starts = np.cumsum([0, *map(len, samples[:-1])])

    def spread(deals: NDArray[np.intp]) -> NDArray[np.float64]:
        total, size = (np.add.reduceat(each[deals], starts, axis=1) for each in (totals, sizes))
        squares: NDArray[np.float64] = (total**2 / size).sum(axis=1)
        return squares

    random, order = np.random.default_rng(0), np.arange(len(totals))
    # Rewards are often whole numbers, and rounding must not break their ties.
    observed = spread(order[None])[0] - 1e-9 * (totals @ totals)
    as_wide = sum(
        np.count_nonzero(spread(random.permuted(np.tile(order, (draws, 1)), axis=1)) >= observed)
        for draws in _batches(len(order))
    )
    return float((as_wide + 1) / (_DRAWS + 1))


def _summed(clusters: Clusters) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return np.fromiter(map(sum, clusters), np.float64), np.fromiter(map(len, clusters), np.float64)


def _batches(width: int) -> list[int]:
    """The draws, split so that memory stays small."""
    most = max(1, _NUMBERS_AT_ONCE // width)
    return [min(most, _DRAWS - done) for done in range(0, _DRAWS, most)]
