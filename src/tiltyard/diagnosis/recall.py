"""A test of whether rewards depend on something that the agent saw earlier, and cannot see now.

Rewards are fitted with products of two present values, and then also with products of a present
value and an earlier one, such as a choice and a cue. The gain is measured on other episodes.
"""

from collections import deque
from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.diagnosis.effects import Floats, standardized

_ROWS_KEPT = 60_000
_LEAST_SAMPLES, _MOST_SAMPLES = 200, 2_000
_LAGS = 4  # steps that are compared one by one. Of the rest of an episode, only the extremes are
_TERMS = 12  # at most, that each of the two fits adds


class Recall:
    """Keeps the latest steps."""

    def __init__(self) -> None:
        self._batches: deque[tuple[NDArray[np.generic], ...]] = deque()

    def add(
        self,
        slots: NDArray[np.int64],
        has_previous: NDArray[np.bool_],
        is_last: NDArray[np.bool_],
        rewards: Floats,
        features: Floats,
        actions: Floats,
    ) -> None:
        """Each has a row for each report, in the order of time."""
        self._batches.append((slots, has_previous, is_last, rewards, features, actions))
        while sum(len(each[0]) for each in self._batches) > _ROWS_KEPT + len(self._batches[0][0]):
            self._batches.popleft()

    def share(self) -> float:
        """Of the rewards' variance, that only earlier observations explain."""
        if not self._batches:
            return 0.0
        slots, *columns = map(np.concatenate, zip(*self._batches, strict=True))
        order = np.argsort(slots, kind="stable")
        has_previous, is_last, rewards, features, actions = (each[order] for each in columns)
        is_start = ~has_previous | (np.diff(slots[order], prepend=-1) != 0)
        starts = np.flatnonzero(is_start)[np.cumsum(is_start) - 1]

        def of(rows: NDArray[np.intp]) -> float:
            rows = rows[:: -(-len(rows) // _MOST_SAMPLES) or 1]
            if len(rows) < _LEAST_SAMPLES or not np.ptp(rewards[rows]):
                return 0.0
            present = np.hstack([features[rows - 1], actions[rows - 1], features[rows]])
            earlier = [features[np.maximum(rows - 2 - lag, starts[rows])] for lag in range(_LAGS)]
            for extreme in np.min, np.max:
                earlier.append(np.array([extreme(features[starts[x] : x], axis=0) for x in rows]))
            return _gain(present, np.hstack(earlier), rewards[rows, None])

        # A last reward is often of another kind than the rest.
        return max(of(np.flatnonzero(~is_start & (is_last == kind))) for kind in (False, True))


def _gain(present: Floats, earlier: Floats, rewards: Floats) -> float:
    now, before, wanted = (torch.from_numpy(standardized(x)) for x in (present, earlier, rewards))
    now = torch.cat([constant := torch.ones_like(wanted), now], dim=1)
    error, terms = min(_fits(constant, now, now, wanted), key=itemgetter(0))
    return error - min(each for each, _ in _fits(terms, now, before, wanted))


def _fits(
    terms: Tensor, now: Tensor, others: Tensor, wanted: Tensor
) -> Iterator[tuple[float, Tensor]]:
    """Adds the product that best fits what is left, one at a time, on the first half of the rows.

    Each fit comes with its error on the second half, as a share of the variance there.
    """
    half = len(wanted) // 2
    sizes = (now[:half].square().T @ others[:half].square()).sqrt_().clamp_(min=1.0)
    for _ in range(1 + _TERMS):
        known, ridge = terms[:half], torch.eye(terms.shape[1])
        left = wanted - terms @ torch.linalg.solve(known.T @ known + ridge, known.T @ wanted[:half])
        yield float(left[half:].square().sum() / wanted[half:].square().sum().clamp(min=1)), terms
        fits = ((now * left)[:half].T @ others[:half]).abs_() / sizes
        first, second = divmod(int(fits.argmax()), others.shape[1])
        terms = torch.column_stack([terms, now[:, first] * others[:, second]])
