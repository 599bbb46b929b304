"""The fast forms of the on-policy losses in `learners/losses.py`."""

from collections.abc import Callable

import torch
from torch import Tensor

from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import ValueNetwork
from tiltyard.networks.distribution import LOG_SQRT_TWO_PI
from tiltyard.networks.ops.basic import join
from tiltyard.networks.ops.fast_ops import FastOps

Shares = Tensor | float  # [rows, 1], or one for all


def shares(rows: int, valid: Tensor | None) -> Shares:
    """Each row's weight in a mean that leaves padding out."""
    return 1 / rows if valid is None else (valid / valid.sum())[:, None]


def record_actor(actor: Actor) -> FastOps:
    """From the mask, the memory and each sensor, to the mean, log_std and logits."""
    inputs = 2 + len(actor.spec.sensors)
    return FastOps(lambda ops, mask, memory, *x: actor.compute(ops, x, mask, memory)[:3], inputs)


def record_critic(critic: ValueNetwork, sensors: int) -> FastOps:
    """From the memory and each sensor, to the values."""
    return FastOps(lambda ops, memory, *x: critic.compute(ops, x, memory)[:1], 1 + sensors)


def fit(
    network: FastOps, inputs: list[Tensor], target: Tensor, valid: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Differentiates half of `value_loss`. Returns the whole of it, and the prediction."""
    (prediction,), tape = network.forward(*inputs)
    error = prediction - target
    grad = error * (shares(len(error), valid) / error.shape[1])
    network.backward(tape, grad)
    return torch.dot(grad.view(-1), error.view(-1)), prediction


def clipped_gradient(
    log_ratio: Tensor, advantage: Tensor, share: Shares, clip: float
) -> tuple[Tensor, Tensor]:
    """`clipped_policy_loss`, and its gradient for `log_ratio`."""
    ratio, weight = log_ratio.exp(), advantage * (share / -log_ratio.shape[1])
    free, bounded = ratio * weight, ratio.clamp_(1 - clip, 1 + clip).mul_(weight)
    # The gradient is the loss term itself, except where the clip holds that still.
    return torch.maximum(free, bounded).sum(), free.where(free >= bounded, 0.0)


class FastPolicy:
    def __init__(self, actor: Actor) -> None:
        self._spec, self._network = actor.spec.actions, record_actor(actor)

    def log_prob(
        self, inputs: list[Tensor], continuous: Tensor, discrete: Tensor
    ) -> tuple[Tensor, Callable[..., None]]:
        """`ActionDistribution.log_prob`, and a function that finishes the backward pass.

        That takes the loss's gradient for the log-probabilities, and each row's weight for either
        an entropy `bonus` or the `barrier` of `learners/auto/joint_policy.py`.
        """
        (mean, log_std, logits), tape = self._network.forward(*inputs)
        size, sizes, parts = self._spec.continuous, self._spec.branches, []
        if size:
            precision = log_std.neg().exp_()
            z = (continuous - mean).mul_(precision)
            parts.append(torch.addcmul(-LOG_SQRT_TWO_PI - log_std, z, z, value=-0.5))
        if sizes:
            branches = [each.log_softmax(1) for each in logits.split_with_sizes(sizes, 1)]
            choices = discrete.split_with_sizes([1] * len(sizes), 1)
            parts += map(torch.Tensor.gather, branches, [1] * len(sizes), choices)

        def backward(grad: Tensor, bonus: Shares = 0.0, barrier: Shares | None = None) -> None:
            to_mean = to_log_std = None
            to_branches = []
            if size:
                own = grad[:, :size] if sizes else grad
                to_mean = own * z
                to_log_std = (to_mean * z).sub_(own).sub_(bonus / size)
                to_mean.mul_(precision)
            for index in range(len(sizes)):
                own, chance = grad[:, size + index : size + index + 1], branches[index].exp()
                if barrier is None:  # d(-entropy)/d(logit) = p (log p + entropy)
                    terms = chance * branches[index]
                    part = terms.addcmul_(chance, terms.sum(1, keepdim=True), value=-1).mul_(bonus)
                else:  # d(barrier)/d(logit) = p - uniform
                    allowed = inputs[0].split_with_sizes(sizes, 1)[index]
                    part = (chance - allowed / allowed.sum(1, keepdim=True).clamp_(min=1)) * barrier
                part.addcmul_(chance, own, value=-1)  # d(log_prob)/d(logit) = one_hot - p
                to_branches.append(part.scatter_add_(1, choices[index], own))
            self._network.backward(tape, to_mean, to_log_std, join(*to_branches) if sizes else None)

        return join(*parts), backward
