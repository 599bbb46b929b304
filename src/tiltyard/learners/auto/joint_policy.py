"""The on-policy actor's loss, with one probability ratio for the whole action, and its rate."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from tiltyard.learners.auto.state import PlainState
from tiltyard.learners.health import KL, kl_estimate
from tiltyard.learners.losses import clipped_policy_loss, masked_mean
from tiltyard.learners.on_policy import POLICY_LOSS, PolicyBatch
from tiltyard.learners.types import Report
from tiltyard.networks.distribution import ActionDistribution

_MOST_CHANGE = 1.5  # of the rate, after one update
_LEAST_RATE = 1e-3  # of the greatest
_FAINT, _LEAST_STRENGTH = 0.15, 0.03  # of the peak, and of a full update
_PEAK_DECAY = 0.99  # at each update
_LAST_SHARPNESS = 3.0


class AdaptiveRate(PlainState):
    """A learning rate that holds each update's KL divergence near a target."""

    saved = ("share",)

    def __init__(self) -> None:
        self.share = 1.0  # of the greatest rate

    def follow(self, kl: float, target: float) -> None:
        change = math.sqrt(target / kl) if kl > 0 else _MOST_CHANGE  # KL grows as its square
        self.share *= min(max(change, 1 / _MOST_CHANGE), _MOST_CHANGE)
        self.share = min(max(self.share, _LEAST_RATE), 1.0)


class SignalStrength(PlainState):
    """How far to move the policy, as a share of a full update.

    Once a game is mastered, advantages are only the critic's errors. Standardising makes those look
    as large as ever, and the policy would wander until it fails.
    """

    saved = ("recent", "peak")

    def __init__(self) -> None:
        self.recent, self.peak = (0.0, 0.0), 0.0

    def follow(self, spread: float) -> float:
        """`spread` is of the advantages. A peak must last three updates, so an outlier is none."""
        self.peak = max(_PEAK_DECAY * self.peak, min(*self.recent, spread))
        self.recent = self.recent[1], spread
        return min(max(spread / (_FAINT * self.peak), _LEAST_STRENGTH), 1.0) if self.peak else 1.0


class Sharpness(PlainState):
    """Makes discrete choices less random as training ends, as a smaller spread does for the rest.

    Where a mix of choices is really best, the updates in between push back.
    """

    saved = ("factor",)

    def __init__(self) -> None:
        self.factor = 1.0  # by which the logits have been multiplied so far

    def follow(self, logits: nn.Module, late: float) -> None:
        factor = _LAST_SHARPNESS ** (late * late)  # mostly at the very end, to go on exploring
        for parameter in logits.parameters():
            parameter.detach().mul_(factor / self.factor)
        self.factor = factor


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
    return total, {POLICY_LOSS: loss, KL: kl_estimate(log_ratio, batch.valid)}
