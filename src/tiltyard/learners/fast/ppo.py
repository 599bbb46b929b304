"""PPO's gradient for plain dense networks, with or without memory, derived by hand."""

from typing import cast

import torch
from torch import Tensor, nn

from tiltyard.learners.critics import CriticBatch, SeparateCritic
from tiltyard.learners.fast.dense import Layer, Regressor, Stack, shares
from tiltyard.networks.actor import Actor
from tiltyard.networks.body import join
from tiltyard.networks.distribution import FORBIDDEN, LOG_SQRT_TWO_PI


class DensePPO:
    def __init__(self, actor: Actor, critic: SeparateCritic) -> None:
        self._spec = actor.spec.actions
        self._actor = Stack(actor.body)
        self._critic = Regressor(critic.network.body, critic.network.heads)
        self._mean = Layer(actor.mean) if actor.mean else None
        self._logits = Layer(actor.logits) if actor.logits else None
        if isinstance(actor.log_std, nn.Parameter):
            self._log_std, self._log_std_grad = actor.log_std.detach(), actor.log_std.grad
        self._remembers = actor.body.memory is not None
        # What to call the methods in. Inference mode is faster, but a memory needs autograd.
        self.mode = torch.no_grad if self._remembers else torch.inference_mode

    def of_value_loss(self, exercise: CriticBatch) -> Tensor:
        """Differentiates half the mean squared error, and returns the whole of it."""
        _, before, batch, inputs, returns, *_ = exercise
        memory = before.memory[batch.starts] if self._remembers else None
        return self._critic.fit(self._critic.forward(join(inputs), memory), returns, batch.valid)

    def of_policy_loss(
        self,
        exercise: CriticBatch,
        mask: Tensor,
        continuous: Tensor,
        discrete: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        beta: float,
    ) -> Tensor:
        """Differentiates the clipped loss less `beta` times the entropy; returns the former."""
        rollout, _, batch, inputs, _, clip, _ = exercise
        memory = rollout.rows.memory[batch.starts] if self._remembers else None
        features = self._actor.forward(join(inputs), memory)
        size, share = self._spec.continuous, shares(len(features), batch.valid)
        log_probs = []
        if self._mean:
            precision = self._log_std.neg().exp_()
            z = (continuous - self._mean.forward(features)).mul_(precision)
            log_probs.append(torch.addcmul(-LOG_SQRT_TWO_PI - self._log_std, z, z, value=-0.5))
        if self._logits:
            logits = self._logits.forward(features).where(mask, FORBIDDEN)
            branches = [b.log_softmax(1) for b in logits.split_with_sizes(self._spec.branches, 1)]
            choices = discrete.split_with_sizes([1] * len(branches), 1)
            log_probs += map(torch.Tensor.gather, branches, [1] * len(branches), choices)
        log_prob = log_probs[0] if len(log_probs) == 1 else torch.cat(log_probs, 1)

        ratio = log_prob.sub_(old_log_prob).exp_()
        weight = advantage * (share / -ratio.shape[1])
        free, bounded = ratio * weight, ratio.clamp(1 - clip, 1 + clip).mul_(weight)
        # d(loss)/d(log_prob) is the loss term itself, except where the clip holds it still.
        grad = free.where(free >= bounded, 0.0)

        feature_grad = None
        if self._mean:
            own = grad[:, :size] if self._logits else grad
            pull = own * z
            torch.sum((pull * z).sub_(own), 0, keepdim=True, out=self._log_std_grad).sub_(
                beta / size
            )
            self._mean.backward(pull.mul_(precision))
            feature_grad = pull.mm(self._mean.weight)
        if self._logits:
            parts = []
            for column, (branch, choice) in enumerate(zip(branches, choices, strict=True), size):
                own, chance = grad[:, column : column + 1], branch.exp()
                terms = chance * branch  # these sum to minus the entropy
                # d(-entropy)/d(logit) = p (log p + entropy); d(log_prob)/d(logit) = one_hot - p.
                part = terms.addcmul_(chance, terms.sum(1, keepdim=True), value=-1)
                part.mul_(beta * share).addcmul_(chance, own, value=-1)
                parts.append(part.scatter_add_(1, choice, own))
            logit_grad = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
            self._logits.backward(logit_grad)
            from_logits = logit_grad.mm(self._logits.weight)
            feature_grad = from_logits if feature_grad is None else feature_grad.add_(from_logits)
        self._actor.backward(cast(Tensor, feature_grad))
        return torch.maximum(free, bounded).sum()
