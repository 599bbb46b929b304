"""The mathematics of the on-policy learners, as functions of tensors.

`valid` is 1.0 for real steps and 0.0 for padding, or None where there is no padding.
"""

import torch
from torch import Tensor

from tiltyard.experience.batches import Rows
from tiltyard.networks.distribution import ActionDistribution
from tiltyard.specs import ActionSpec


def masked_mean(values: Tensor, valid: Tensor | None) -> Tensor:
    """The mean of [steps] or [steps, columns] over the real steps and all columns."""
    if valid is None:
        return values.mean()
    per_step = values.mean(dim=1) if values.dim() == 2 else values
    return (per_step * valid).sum() / valid.sum().clamp(min=1)


def generalized_advantages(
    reward: Tensor,  # [steps, signals] segment after segment
    value: Tensor,  # [steps, signals] of the state acted in
    next_value: Tensor,  # [steps, signals] of the state reached; 0 if that is terminal
    is_last: Tensor,  # [steps] bool: the last step of its segment
    *,
    gamma: Tensor,  # [signals]
    lambd: float,
) -> Tensor:  # [steps, signals]
    """Sums of discounted TD errors to the segment's end (Schulman et al. 2016, eq. 16).

    Adding `value` gives the lambda-return.
    """
    total = reward + gamma * next_value - value
    carry = gamma * lambd * ~is_last[:, None]
    # Each pass doubles how far the sums reach, so the sweep takes log2(steps) operations.
    reach = 1
    while reach < len(total):
        total[:-reach] += carry[:-reach] * total[reach:]
        carry[:-reach] = carry[:-reach] * carry[reach:]
        reach *= 2
    return total


def standardized(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + 1e-10)


def acted_log_prob(spec: ActionSpec, rows: Rows) -> Tensor:
    """[rows, components]: of the stored actions, under the policy that took them."""
    acting = ActionDistribution.from_packed(spec, rows.distribution)
    return acting.log_prob(rows.continuous, rows.discrete)


def clipped_policy_loss(
    log_ratio: Tensor,  # [steps, components] new minus old log-probability
    advantage: Tensor,  # [steps, 1]
    valid: Tensor | None,
    *,
    clip: float,
) -> Tensor:
    """PPO's pessimistic objective, negated (Schulman et al. 2017, eq. 7).

    As in ML-Agents, each continuous value and each branch has a ratio of its own.
    """
    ratio = log_ratio.exp()
    free, clipped = ratio * advantage, ratio.detach().clamp(1 - clip, 1 + clip) * advantage
    lesser = free.where(free <= clipped, clipped)  # `minimum` differentiates slowly
    return -masked_mean(lesser, valid)


def value_loss(value: Tensor, target: Tensor, valid: Tensor | None) -> Tensor:
    """Mean squared error over [steps, signals]."""
    return masked_mean((value - target).square(), valid)


def clipped_value_loss(
    value: Tensor, old_value: Tensor, target: Tensor, valid: Tensor | None, *, clip: float
) -> Tensor:
    """Squared error that gains nothing from moving further than `clip` from the old value."""
    bounded = old_value + (value - old_value).clamp(-clip, clip)
    return masked_mean(torch.maximum((value - target).square(), (bounded - target).square()), valid)
