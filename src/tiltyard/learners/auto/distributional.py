"""Critics that predict a distribution of returns over fixed bins (Bellemare et al. 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tiltyard.networks.distribution import flat_actions

BINS = 51
LIMIT = 5.0  # the bins' values run evenly from minus this to this
_WIDTH = 2 * LIMIT / (BINS - 1)


def bin_values(device: torch.device) -> Tensor:
    return torch.linspace(-LIMIT, LIMIT, BINS, device=device)


def projected(probabilities: Tensor, returns: Tensor) -> Tensor:
    """Share each chance between the two bins beside its return. All three are [rows, bins]."""
    place = (returns.clamp(-LIMIT, LIMIT) + LIMIT) / _WIDTH
    return (scattered if probabilities.is_cpu else multiplied)(probabilities, place)


def scattered(probabilities: Tensor, place: Tensor) -> Tensor:
    below = place.long().clamp_(0, BINS - 2)  # NaN too must get a bin, to be rolled back later
    upper = probabilities * (place - below)
    result = torch.zeros_like(probabilities).scatter_add_(1, below, probabilities - upper)
    return result.scatter_add_(1, below + 1, upper)


def multiplied(probabilities: Tensor, place: Tensor) -> Tensor:
    """The same. A GPU scatters its sums in no fixed order, so a seeded run would not repeat."""
    distance = place[:, :, None] - torch.arange(BINS, device=place.device)
    return ((1 - distance.abs()).relu() * probabilities[:, :, None]).sum(dim=1)


def n_step_returns(
    reward: Tensor,  # [n, rows]
    continues: Tensor,  # [n, rows] 0.0 where that step ends the episode for good
    valid: Tensor,  # [n, rows] 0.0 for padding
    *,
    gamma: float,
) -> tuple[Tensor, Tensor]:
    """The discounted sum of the real steps' rewards, and the weight of the value after them."""
    weights = torch.lerp(torch.ones_like(valid), gamma * continues, valid).cumprod(dim=0)
    return reward[0] + (reward * valid)[1:].mul_(weights[:-1]).sum(dim=0), weights[-1]


def chosen_heads(discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """[rows, heads, 1]: 1.0 for the first head, which all actions share, and for each choice's."""
    shared = torch.ones(len(discrete), 1, device=discrete.device)
    return flat_actions(shared, discrete, branches)[:, :, None]


def action_logits(outputs: Tensor, heads: Tensor) -> Tensor:
    """[rows, bins], from a critic's [rows, heads * bins]: the sum of the chosen heads."""
    return outputs if heads.shape[1] == 1 else (_by_head(outputs) * heads).sum(dim=1)


def choice_values(
    outputs: Tensor, heads: Tensor, branches: Sequence[int], values: Tensor
) -> list[Tensor]:
    """For each branch, [rows, choices]: the value of each choice, beside the others as chosen."""
    total, sizes = action_logits(outputs, heads)[:, None], [1, *branches]
    parts = _by_head(outputs).split_with_sizes(sizes, dim=1)[1:]
    return [
        (total - (own * chosen).sum(dim=1, keepdim=True) + own).softmax(dim=2) @ values
        for own, chosen in zip(parts, heads.split_with_sizes(sizes, dim=1)[1:], strict=True)
    ]


def _by_head(outputs: Tensor) -> Tensor:
    return outputs.view(len(outputs), -1, BINS)
