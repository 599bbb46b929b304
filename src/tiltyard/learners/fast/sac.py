"""The fast form of SAC's losses, for continuous actions without memory."""

import torch
from torch import Tensor

from tiltyard.devices.pairs import Both
from tiltyard.learners.fast.on_policy import fit, record_actor, record_critic
from tiltyard.learners.sac_losses import Losses, SACBatch
from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import QNetwork, ValueNetwork
from tiltyard.networks.distribution import ActionDistribution
from tiltyard.networks.ops.fast_ops import FastOps, NoFastForm


def record_q(q: QNetwork, sensors: int) -> FastOps:
    """From the continuous actions and each sensor, to the values."""
    return FastOps(
        lambda ops, action, *x: q.compute(ops, q.body.senses.compute(ops, x), action, None)[:1],
        1 + sensors,
    )


class FastSAC:
    """Its two halves write to the gradients of different networks, so they can run at once."""

    def __init__(
        self,
        actor: Actor,
        qs: list[QNetwork],
        value: ValueNetwork,
        target: ValueNetwork,
        both: Both,
    ) -> None:
        if actor.spec.actions.branches or actor.body.memory:
            raise NoFastForm
        self._both = both
        sensors = len(actor.spec.sensors)
        self._actor = record_actor(actor)
        self._q1, self._q2 = (record_q(each, sensors) for each in qs)
        self._value, self._target = record_critic(value, sensors), record_critic(target, sensors)

    def differentiate(self, batch: SACBatch, log_alpha: Tensor, target_entropy: Tensor) -> Losses:
        steps = len(batch.noise)
        inputs = [sensor[:steps] for sensor in batch.inputs]
        losses, q_losses = self._both(
            lambda: self._for_actor_and_value(batch, inputs, log_alpha, target_entropy),
            lambda: self._for_qs(batch, inputs),
        )
        return losses._replace(q=q_losses)

    def _for_qs(self, batch: SACBatch, inputs: list[Tensor]) -> list[Tensor]:
        successors = (sensor[len(batch.noise) :] for sensor in batch.inputs)
        (future,) = self._target.forward(batch.memory, *successors)[0]
        q_target = torch.addcmul(batch.reward, batch.discount, future)
        taken = [batch.continuous, *inputs]
        return [0.5 * fit(q, taken, q_target)[0] for q in (self._q1, self._q2)]

    def _for_actor_and_value(
        self, batch: SACBatch, inputs: list[Tensor], log_alpha: Tensor, target_entropy: Tensor
    ) -> Losses:
        noise, memory, steps = batch.noise, batch.memory, len(batch.noise)
        (mean, log_std, _), tape = self._actor.forward(batch.mask, memory, *inputs)
        sample, log_density = ActionDistribution(mean, log_std, []).squashed_sample(noise)
        alpha = log_alpha.exp()
        cost = (log_density * alpha).unsqueeze_(1)
        (q1,), q_tape = self._q1.forward(sample, *inputs)
        (q2,) = self._q2.forward(sample, *inputs)[0]  # with no tape to hold its memory
        v_loss, value = fit(self._value, [memory, *inputs], torch.minimum(q1, q2).sub_(cost))

        # The actor minimises cost less Q1. Before the tanh, d(log_density) is 2 * sample.
        slope = self._q1.backward(q_tape, torch.full_like(q1, 1 / q1.shape[1]), to_inputs=True)[0]
        grad = (slope * sample).add_(alpha, alpha=2).mul_(sample).sub_(slope).div_(steps)
        to_log_std = (grad * noise).mul_(log_std.exp()).sub_(alpha, alpha=1 / steps)
        self._actor.backward(tape, grad, to_log_std)
        torch.sub(log_density.mean().neg_(), target_entropy, out=log_alpha.grad)
        return Losses((cost - q1).mean(), 0.5 * v_loss, [], value, alpha)
