"""How novel observations are, whatever the sensors. Nothing here is learned."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import Index, move
from tiltyard.learners.losses import standardized
from tiltyard.networks.normalizer import LIMIT, Normalizers

_WINDOW = 256  # steps that an agent looks back
_DIMENSIONS = 32  # in which distances are measured
_COARSE_SIDE = 12  # pixels, to which a large image is averaged down


def rarity(normalizers: Normalizers, observations: Sequence[Tensor]) -> Tensor:
    """[rows], standardised: how many standard deviations a row's values are from their mean.

    For one-hot values, that is one over the root of how often each was seen.
    """
    return standardized(_deviations(normalizers, observations).norm(dim=1))


def novelty(normalizers: Normalizers, rollout: Rollout) -> Tensor:
    """[steps], standardised: how rare what a step led to is, plus how new it is to its episode.

    The second never runs out, and leads through a level that is laid out anew in each episode.
    """
    values = _deviations(normalizers, rollout.rows.observations)
    places = values.clamp(-LIMIT, LIMIT) @ _projection(values.shape[1], values.device)
    distance = distance_to_earlier(places, rollout.successor, rollout.lengths)
    newness = distance / (distance + distance.mean()).clamp(min=1e-20)
    return standardized(standardized(values.norm(dim=1))[rollout.successor] + standardized(newness))


def distance_to_earlier(places: Tensor, successor: Tensor, lengths: Index) -> Tensor:
    """[steps]: from where each step led, to the nearest of the latest places in its segment."""
    steps, found = len(successor), []
    starts = move(torch.from_numpy(np.repeat(np.cumsum(lengths) - lengths, lengths)), places.device)
    index = torch.arange(steps, device=places.device)
    for first in range(0, steps, _WINDOW):
        now, before = slice(first, first + _WINDOW), slice(max(first - _WINDOW, 0), first + _WINDOW)
        distances = torch.cdist(places[successor[now]], places[:steps][before])
        lag = index[now, None] - index[before]
        is_earlier = (lag >= 0) & (lag < _WINDOW) & (index[before] >= starts[now, None])
        found.append(distances.where(is_earlier, torch.inf).amin(dim=1))
    return torch.cat(found)


def _deviations(normalizers: Normalizers, observations: Sequence[Tensor]) -> Tensor:
    """[rows, values]. Those without running statistics of each value are compared in the batch."""
    columns, running = [], dict(normalizers.vectors)
    for index, values in enumerate(observations):
        if seen := running.get(index):
            mean, std, count = seen.mean, seen.std, seen.count
        else:
            values = _coarse(values)
            mean, count = values.mean(dim=0), len(values)
            std = values.std(dim=0, correction=0) + 1e-5 * mean.abs() + 1e-8
        # A value that was never seen counts as if it had been seen once.
        columns.append(((values - mean) / std).clamp_(-(count**0.5), count**0.5))
    return torch.cat(columns, dim=1)


def _coarse(values: Tensor) -> Tensor:
    if values.dim() == 4 and (block := min(values.shape[2:]) // _COARSE_SIDE) > 1:
        pool = partial(nn.functional.avg_pool2d, kernel_size=block, ceil_mode=True)
        values = torch.cat([pool(part.float()) for part in torch.split(values, _WINDOW)])
    return values.flatten(1).float()


@cache
def _projection(size: int, device: torch.device) -> Tensor:
    """A random one, under which distances keep their proportions."""
    return torch.randn(size, _DIMENSIONS, generator=torch.Generator().manual_seed(0)).to(device)
