"""SAC's gradient for plain dense networks and continuous actions, derived by hand."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from tiltyard.learners.fast.dense import Layer, Regressor, Stack
from tiltyard.learners.sac_losses import Losses
from tiltyard.networks.actor import LOG_STD_RANGE, Actor
from tiltyard.networks.critics import QNetwork, ValueNetwork
from tiltyard.networks.distribution import ActionDistribution


class DenseSAC:
    def __init__(
        self, actor: Actor, critics: Sequence[QNetwork | ValueNetwork], log_alpha: Tensor
    ) -> None:
        """`critics` are the two Q networks, the value network and its target."""
        self._body = Stack(actor.body)
        self._mean, self._log_std = (Layer(cast(nn.Linear, x)) for x in (actor.mean, actor.log_std))
        self._q1, self._q2, self._value, self._target = (
            Regressor(each.body, each.heads) for each in critics
        )
        self._log_alpha, self._log_alpha_grad = log_alpha.detach(), log_alpha.grad

    @torch.inference_mode()
    def differentiate(
        self,
        inputs: Tensor,  # [steps, size]
        next_inputs: Tensor,  # [steps, size]
        taken: Tensor,  # [steps, continuous]
        reward: Tensor,  # [steps, signals]
        discount: Tensor,  # [steps, signals] 0 after a termination
        noise: Tensor,  # [steps, continuous]
        target_entropy: Tensor,
    ) -> Losses:
        steps, size = noise.shape
        q_target = torch.addcmul(reward, discount, self._target.forward(next_inputs))
        done = torch.cat([inputs, taken], dim=1)
        q_losses = [0.5 * q.fit(q.forward(done), q_target) for q in (self._q1, self._q2)]

        features = self._body.forward(inputs)
        unbounded = self._log_std.forward(features)
        log_std = unbounded.clamp(*LOG_STD_RANGE)
        actions = ActionDistribution(self._mean.forward(features), log_std, [])
        sample, log_density = actions.squashed_sample(noise)
        alpha = self._log_alpha.exp()
        cost = (log_density * alpha).unsqueeze_(1)
        proposed = torch.cat([inputs, sample], dim=1)
        q1, q2 = self._q1.forward(proposed), self._q2.forward(proposed)
        value = self._value.forward(inputs)
        v_loss = 0.5 * self._value.fit(value, torch.minimum(q1, q2).sub_(cost))

        # The actor minimises cost less Q1. Before the tanh, d(log_density) is 2 * sample.
        to_features = self._q1.heads.weight.mean(0, keepdim=True).expand(steps, -1)
        slope = self._q1.body.input_gradient(to_features)[:, -size:]
        grad = (slope * sample).add_(alpha, alpha=2).mul_(sample).sub_(slope).div_(steps)
        log_std_grad = (grad * noise).mul_(log_std.exp()).sub_(alpha, alpha=1 / steps)
        log_std_grad *= unbounded == log_std
        self._mean.backward(grad)
        self._log_std.backward(log_std_grad)
        self._body.backward(grad.mm(self._mean.weight).addmm_(log_std_grad, self._log_std.weight))
        torch.sub(log_density.mean().neg_(), target_entropy, out=self._log_alpha_grad)
        return Losses((cost - q1).mean(), v_loss, q_losses, value, alpha)
