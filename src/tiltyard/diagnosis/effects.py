"""A test of whether each action changes anything that the agent sees or earns.

The random part of an action is independent of all that came before it. So if it is correlated with
what comes next, the action is the cause. An effect may not show if it turns on something out of
sight, such as a cue to remember, but it then leaves the reward unexplained.
"""

import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_BEYOND_DOUBT = 12.0  # standard errors


class Effects:
    """Each column of `noise` is one continuous action's, or one discrete choice's."""

    def __init__(self, columns: int) -> None:
        self.clearest, self.variation = np.zeros(columns), np.zeros(columns)
        self._sums: dict[int, NDArray[np.float64]] = {}

    @property
    def doubtful(self) -> list[int]:
        return [int(column) for column in np.flatnonzero(self.clearest < _BEYOND_DOUBT)]

    def add(self, noise: Floats, before: Floats, after: Floats, outcomes: Floats) -> None:
        """All are [steps, columns]. `outcomes` has what else followed, such as the reward."""
        change = after - before
        results = standardized(np.hstack([change, np.abs(change), outcomes]))
        # An effect may change sign with the state, as thrust does with the heading.
        contexts = np.hstack([np.ones_like(noise[:, :1]), standardized(before)])
        squared = np.square(results)
        for column in self.doubtful:
            causes = contexts * noise[:, column, None]
            sums = np.array([_paired(causes, results), _paired(np.square(causes), squared)], float)
            total, squares = self._sums[column] = self._sums.get(column, 0) + sums
            self.clearest[column] = np.max(np.abs(total) / np.sqrt(squares + 1e-9))
            self.variation[column] += noise[:, column] @ noise[:, column]


class RewardFit:
    """A linear fit of rewards, over all the batches so far."""

    def __init__(self) -> None:
        self._products: torch.Tensor | float = 0.0  # of the columns: 1, each clue, and the reward

    def add(self, clues: Floats, rewards: Floats) -> float:
        """Returns the share of the rewards' variance that the clues do not explain."""
        rows = torch.from_numpy(np.column_stack([np.ones(len(clues)), clues, rewards]))
        self._products = products = self._products + rows.T @ rows
        count, sums = float(products[0, 0]), products[0, 1:]
        spread = products[1:, 1:] - torch.outer(sums, sums) / max(count, 1)
        varies = spread.diagonal() > 1e-9 * products.diagonal()[1:]
        if not varies[-1]:
            return 0.0
        spread = spread[varies][:, varies]
        if count <= len(spread):
            return 1.0
        scales = spread.diagonal().sqrt()
        correlations = spread / torch.outer(scales, scales) + 1e-6 * torch.eye(len(spread))
        left = 1 / float(torch.linalg.inv(correlations)[-1, -1])
        return min(1.0, left * (count - 1) / (count - len(spread)))  # clues also fit by chance


def _paired(left: Floats, right: Floats) -> Floats:
    """`left.T @ right`, in torch: NumPy's threads would go on spinning, on the game's cores."""
    return (torch.from_numpy(left).T @ torch.from_numpy(right)).numpy()


def standardized(columns: Floats) -> Floats:
    wide = columns.astype(np.float64)
    wide -= wide.mean(axis=0)
    wide /= wide.std(axis=0) + 1e-30
    return wide.clip(-5, 5).astype(np.float32)
