"""The on-policy actor's loss, with one probability ratio for the whole action."""

from collections.abc import Sequence

from torch import Tensor

from tiltyard.learners.health import KL, kl_estimate
from tiltyard.learners.losses import clipped_policy_loss, masked_mean
from tiltyard.learners.on_policy import POLICY_LOSS, PolicyBatch
from tiltyard.learners.types import Report
from tiltyard.networks.distribution import ActionDistribution


def barrier(branches: Sequence[Tensor], mask: Tensor) -> Tensor:
    """[rows]: for each branch, the mean log-probability of its allowed choices, negated.

    Unlike an entropy bonus, it pushes hardest on a choice that has almost been given up.
    """
    allowed = mask.split_with_sizes([branch.shape[1] for branch in branches], dim=1)
    terms = [
        (x * each).sum(1) / each.sum(1).clamp(min=1)
        for x, each in zip(branches, allowed, strict=True)
    ]
    return -sum(terms[1:], terms[0])


def joint_loss(actions: ActionDistribution, batch: PolicyBatch) -> tuple[Tensor, Report]:
    """What the on-policy actor minimises, and what to report. `beta` weighs the barrier."""
    log_ratio = batch.log_ratio(actions).sum(dim=1, keepdim=True)
    total = loss = clipped_policy_loss(log_ratio, batch.advantage, batch.valid, clip=batch.clip)
    if actions.branches:
        total = loss + batch.beta * masked_mean(barrier(actions.branches, batch.mask), batch.valid)
    if batch.entropy_weight is not None:
        total = total - batch.entropy_weight * masked_mean(actions.entropy(), batch.valid)
    return total, {POLICY_LOSS: loss, KL: kl_estimate(log_ratio, batch.valid)}
