"""The gradient of PPO's objective for a minibatch, by autograd and by its fast form."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from tiltyard.experience.batches import Rollout
from tiltyard.learners.adam import Adam
from tiltyard.learners.fast.gradient import Examples, Gradient, Report
from tiltyard.learners.fast.on_policy import FastPolicy, clipped_gradient, shares
from tiltyard.learners.losses import clipped_policy_loss, masked_mean
from tiltyard.learners.minibatches import Minibatch
from tiltyard.networks.actor import Actor

POLICY_LOSS = "Losses/Policy Loss"


class PolicyBatch(NamedTuple):
    inputs: list[Tensor]  # [steps, ...] for each sensor, normalised
    memory: Tensor  # [sequences, size]
    mask: Tensor  # [steps, choices]
    continuous: Tensor  # [steps, continuous]
    discrete: Tensor  # [steps, branches]
    old_log_prob: Tensor  # [steps, components]
    advantage: Tensor  # [steps, 1]
    valid: Tensor | None  # [steps] 0.0 for padding
    beta: float
    clip: float


def policy_batch(
    rollout: Rollout,
    batch: Minibatch,
    old_log_prob: Tensor,
    advantage: Tensor,
    beta: float,
    clip: float,
) -> PolicyBatch:
    rows = rollout.rows
    columns = rows.mask, rows.continuous, rows.discrete, old_log_prob, advantage
    mask, continuous, discrete, old, gain = [each.index_select(0, batch.steps) for each in columns]
    inputs, memory = rollout.observed(batch.steps), rows.memory.index_select(0, batch.starts)
    return PolicyBatch(
        inputs, memory, mask, continuous, discrete, old, gain, batch.valid, beta, clip
    )


def policy_loss(actor: Actor, batch: PolicyBatch) -> tuple[Tensor, Report, Tensor]:
    """The clipped loss less the entropy bonus; the former alone; and the body's features."""
    actions, heads = actor.distribution(batch.inputs, batch.mask, batch.memory)
    log_ratio = actions.log_prob(batch.continuous, batch.discrete) - batch.old_log_prob
    loss = clipped_policy_loss(log_ratio, batch.advantage, batch.valid, clip=batch.clip)
    bonus = batch.beta * masked_mean(actions.entropy(), batch.valid)
    return loss - bonus, {POLICY_LOSS: loss}, heads.features


def policy_gradient(actor: Actor, optimizer: Adam) -> Gradient[PolicyBatch]:
    def losses(batch: PolicyBatch) -> tuple[list[Tensor], Report]:
        total, report, _ = policy_loss(actor, batch)
        return [total], report

    def fast() -> tuple[Callable[[PolicyBatch], Report], PolicyBatch]:
        policy = FastPolicy(actor)

        def differentiate(batch: PolicyBatch) -> Report:
            inputs = [batch.mask, batch.memory, *batch.inputs]
            log_prob, backward = policy.log_prob(inputs, batch.continuous, batch.discrete)
            share, log_ratio = shares(len(log_prob), batch.valid), log_prob - batch.old_log_prob
            loss, grad = clipped_gradient(log_ratio, batch.advantage, share, batch.clip)
            backward(grad, batch.beta * share)
            return {POLICY_LOSS: loss}

        return differentiate, example_batch(actor)

    return Gradient([optimizer], losses, fast)


def example_batch(actor: Actor) -> PolicyBatch:
    """Many of its ratios are clipped, which those of a real first minibatch seldom are."""
    made = Examples(actor.spec, actor.body.memory_size, actor.device)
    actions, _ = actor.distribution(made.inputs, made.mask, made.memory)
    log_prob = actions.log_prob(made.continuous, made.discrete).detach()
    return PolicyBatch(
        *(made.inputs, made.memory, made.mask, made.continuous, made.discrete),
        *(log_prob + 0.3 * made.normal(log_prob.shape[1]), made.normal(1), made.valid, 0.3, 0.2),
    )
