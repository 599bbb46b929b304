"""Whether one trainer is worse beyond seed noise, by an exact Mann-Whitney test."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median

SIGNIFICANCE = 0.05


def find_faults(ours: list[float], theirs: list[float]) -> list[str]:
    """Each value is what one seed took to reach the goal."""
    if math.isinf(median(ours)):
        return ["goal not reached"]
    if 1 / math.comb(len(ours) + len(theirs), len(ours)) >= SIGNIFICANCE:
        return ["too few seeds to tell"]
    return ["worse"] if chance_of_ranking_so_high(ours, theirs) < SIGNIFICANCE else []


def chance_of_ranking_so_high(sample: Sequence[float], others: Sequence[float]) -> float:
    """The one-sided p-value: the share of all ways to split the values that rank `sample` as high.

    Only order matters, so a run that never reached its goal can be given as infinity.
    """
    pooled = [*sample, *others]
    # Doubled, so that the mean rank of a tie is whole too.
    ranks = [sum((other < value) + (other <= value) for other in pooled) for value in pooled]
    ways = Counter({(0, 0): 1})  # of choosing so many values, with such a sum of ranks
    for rank in ranks:
        ways += Counter({(size + 1, total + rank): n for (size, total), n in ways.items()})
    observed = sum(ranks[: len(sample)])
    as_high = sum(
        n for (size, total), n in ways.items() if size == len(sample) and total >= observed
    )
    return as_high / math.comb(len(pooled), len(sample))
