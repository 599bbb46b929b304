"""Demonstrations as a fixed share of each off-policy batch (Ball et al. 2023).

The critics then learn what the expert's rewards are worth before the agent has earned any.
"""

from itertools import accumulate
from statistics import median

import numpy as np
import torch
from torch import Tensor

from tiltyard.experience.batches import Sequences
from tiltyard.experience.columns import move
from tiltyard.experience.demonstrations import Demonstrations

_SHARE = 0.25


class ExpertReplay:
    """Its rows are the expert's steps, and then the last observation of each episode."""

    def __init__(self, demonstrations: Demonstrations, random: np.random.Generator) -> None:
        self._demonstrations, self._random = demonstrations, random
        steps, examples = len(demonstrations), demonstrations.examples
        last_rows = steps + np.arange(len(demonstrations.lengths))
        self._following = np.concatenate([np.arange(1, steps + 1), last_rows])
        self._following[demonstrations.lengths.cumsum() - 1] = last_rows

        def padded(column: Tensor, value: int = 0) -> Tensor:
            return torch.cat([column, column.new_full([len(last_rows), *column.shape[1:]], value)])

        def on_arrival(column: Tensor) -> Tensor:
            moved = torch.zeros_like(padded(column))
            moved[self._following[:steps]] = column
            return moved

        pairs = zip(examples.observations, demonstrations.last_observations, strict=True)
        self._observations = [torch.cat(pair) for pair in pairs]
        self._columns = {
            "mask": padded(examples.mask, True),
            "continuous": padded(examples.continuous),
            "discrete": padded(examples.discrete),
            "reward": on_arrival(demonstrations.rewards),
            "group_reward": torch.zeros(len(self._following)),
            "terminated": on_arrival(examples.terminated),
        }

    def return_size(self, gamma: float) -> float:
        """The greatest size of an episode's discounted returns, in the median episode that pays."""
        episodes = self._demonstrations.rewards.split_with_sizes(
            self._demonstrations.lengths.tolist()
        )
        sizes = (
            max(map(abs, accumulate(reversed(each.tolist()), lambda later, r: r + gamma * later)))
            for each in episodes
        )
        return float(median(filter(None, sizes)))

    def mix_into(self, batch: Sequences) -> int:
        """Put the expert's samples in place of the batch's first ones, and say how many."""
        count, length = int(_SHARE * batch.count), len(batch.valid) // batch.count
        rows = np.empty((length + 1, count), np.int64)
        rows[0] = self._random.integers(len(self._demonstrations), size=count)
        for time in range(length):
            rows[time + 1] = self._following[rows[time]]
        index = torch.from_numpy(rows)
        pairs = [*zip(batch.rows.observations, self._observations, strict=True)]
        pairs += [(getattr(batch.rows, name), own) for name, own in self._columns.items()]
        for column, own in pairs:
            torch.unflatten(column, 0, (-1, batch.count))[:, :count] = move(
                own[index], column.device
            )
        valid = move(index[1:] != index[:-1], batch.valid.device)
        batch.valid.view(length, -1)[:, :count] = valid
        return count
