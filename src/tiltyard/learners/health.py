"""Figures that show whether updates are sound. They cost a pass, so they are taken now and then."""

from torch import Tensor

from tiltyard.learners.losses import masked_mean
from tiltyard.learners.types import Metrics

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


def policy_shift(
    log_ratio: Tensor, valid: Tensor | None, clip: float, *, clips_jointly: bool
) -> Metrics:
    joint = log_ratio.sum(dim=1, keepdim=True).clamp_(max=20)
    is_clipped = (joint if clips_jointly else log_ratio).expm1().abs() > clip
    clipped = masked_mean(is_clipped.float(), valid)
    return {KL: kl_estimate(joint, valid), CLIP_FRACTION: clipped}
