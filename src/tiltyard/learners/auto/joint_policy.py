"""The on-policy actor's loss, with one probability ratio for the whole action, and its rate."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from tiltyard.learners.adam import Adam
from tiltyard.learners.auto.state import PlainState
from tiltyard.learners.fast.gradient import Gradient, Report
from tiltyard.learners.fast.on_policy import FastPolicy, clipped_gradient, shares
from tiltyard.learners.health import KL, kl_estimate
from tiltyard.learners.losses import clipped_policy_loss, masked_mean
from tiltyard.learners.policy_gradient import POLICY_LOSS, PolicyBatch, example_batch
from tiltyard.networks.actor import Actor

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


def joint_loss(actor: Actor, batch: PolicyBatch) -> tuple[Tensor, Report, Tensor]:
    """The loss, the report, and the body's features. `beta` weighs the barrier."""
    actions, heads = actor.distribution(batch.inputs, batch.mask, batch.memory)
    log_prob = actions.log_prob(batch.continuous, batch.discrete)
    log_ratio = (log_prob - batch.old_log_prob).sum(dim=1, keepdim=True)
    total = loss = clipped_policy_loss(log_ratio, batch.advantage, batch.valid, clip=batch.clip)
    if actions.branches:
        total = loss + batch.beta * masked_mean(barrier(actions.branches, batch.mask), batch.valid)
    return total, {POLICY_LOSS: loss, KL: kl_estimate(log_ratio, batch.valid)}, heads.features


def joint_gradient(actor: Actor, optimizer: Adam) -> Gradient[PolicyBatch]:
    def losses(batch: PolicyBatch) -> tuple[list[Tensor], Report]:
        total, report, _ = joint_loss(actor, batch)
        return [total], report

    def fast() -> tuple[Callable[[PolicyBatch], Report], PolicyBatch]:
        policy = FastPolicy(actor)

        def differentiate(batch: PolicyBatch) -> Report:
            inputs = [batch.mask, batch.memory, *batch.inputs]
            log_prob, backward = policy.log_prob(inputs, batch.continuous, batch.discrete)
            log_ratio = torch.sum(log_prob - batch.old_log_prob, dim=1, keepdim=True)
            share = shares(len(log_prob), batch.valid)
            loss, grad = clipped_gradient(log_ratio, batch.advantage, share, batch.clip)
            backward(grad.expand_as(log_prob), barrier=batch.beta * share)
            return {POLICY_LOSS: loss, KL: kl_estimate(log_ratio, batch.valid)}

        return differentiate, example_batch(actor)

    return Gradient([optimizer], losses, fast)
