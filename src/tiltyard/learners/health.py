"""Figures that show whether updates are sound. They cost a pass, so they are taken now and then."""

import torch
from torch import Tensor

from tiltyard.learners.losses import masked_mean
from tiltyard.learners.policy_gradient import PolicyBatch
from tiltyard.learners.types import Metrics
from tiltyard.networks.actor import Actor

KL, CLIP_FRACTION = "Policy/KL", "Policy/Clip Fraction"
EXPLAINED_VARIANCE, GRADIENT_NORM = "Policy/Explained Variance", "Policy/Gradient Norm"
MEASURING_INTERVAL = 32  # gradient steps


def kl_estimate(log_ratio: Tensor, valid: Tensor | None) -> Tensor:
    """From the old policy to the new. Each term is at least 0, so few samples are enough."""
    return masked_mean(log_ratio.expm1() - log_ratio, valid)


def explained_variance(predicted: Tensor, target: Tensor) -> Tensor:
    """Of the sum over the columns of [steps, signals]. It is never below -1."""
    errors, spread = ((x.sum(dim=1)).var(correction=0) for x in (target - predicted, target))
    return (1 - errors / spread.clamp(min=1e-20)).clamp(min=-1)


@torch.no_grad()
def policy_shift(actor: Actor, batch: PolicyBatch, *, clips_jointly: bool) -> Metrics:
    """How far the actor has moved from the policy that acted."""
    actions, _ = actor.distribution(batch.inputs, batch.mask, batch.memory)
    log_ratio = actions.log_prob(batch.continuous, batch.discrete) - batch.old_log_prob
    joint = log_ratio.sum(dim=1, keepdim=True).clamp_(max=20)
    is_clipped = (joint if clips_jointly else log_ratio).expm1().abs() > batch.clip
    clipped = masked_mean(is_clipped.float(), batch.valid)
    return {KL: kl_estimate(joint, batch.valid), CLIP_FRACTION: clipped}
