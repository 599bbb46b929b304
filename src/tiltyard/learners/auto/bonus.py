"""How novel observations are, whatever the sensors. Nothing here is learned."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import Index, move
from tiltyard.learners.losses import standardized
from tiltyard.networks.distribution import flat_actions
from tiltyard.networks.normalizer import LIMIT, Normalizers
from tiltyard.networks.ops.basic import join

_WINDOW = 256  # steps that an agent looks back
_DIMENSIONS = 32  # in which distances are measured
_COARSE_SIDE = 12  # pixels, to which a large image is averaged down


def rarity(normalizers: Normalizers, observations: Sequence[Tensor]) -> Tensor:
    """[rows], standardised: how many standard deviations a row's values are from their mean.

    For one-hot values, that is one over the root of how often each was seen.
    """
    return standardized(_deviations(normalizers, observations).norm(dim=1))


def novelty(normalizers: Normalizers, rollout: Rollout, branches: Sequence[int]) -> Tensor:
    """[steps], standardised: how new each step is to its episode.

    So it never runs out, and leads through a level that is laid out anew each time. A choice that
    is new to its place counts too, or "use" and "wait" would be given up before they could pay.
    """
    values = _deviations(normalizers, rollout.rows.observations)
    rows = rollout.rows[: rollout.steps]
    places = values.clamp_(-LIMIT, LIMIT) @ _projection(values.shape[1], values.device)
    reached = places[rollout.successor]
    stride = (reached - places[: rollout.steps]).norm(dim=1).mean().clamp(min=1e-20)
    choices = flat_actions(rows.continuous[:, :0], rows.discrete, branches)
    distance = distance_to_earlier(join(reached / stride, choices), rollout.lengths)
    return standardized(-1 / (1 + distance))


def distance_to_earlier(points: Tensor, lengths: Index) -> Tensor:
    """From each point to the nearest of the latest ones before it in its segment, or infinity."""
    starts = move(torch.from_numpy(np.repeat(np.cumsum(lengths) - lengths, lengths)), points.device)
    index, found = torch.arange(len(points), device=points.device), []
    for first in range(0, len(points), _WINDOW):
        now, before = slice(first, first + _WINDOW), slice(max(first - _WINDOW, 0), first + _WINDOW)
        lag = index[now, None] - index[before]
        is_earlier = (lag > 0) & (lag <= _WINDOW) & (index[before] >= starts[now, None])
        distances = torch.cdist(points[now], points[before]).where(is_earlier, torch.inf)
        found.append(distances.amin(dim=1))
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
