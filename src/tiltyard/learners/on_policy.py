"""The loop over minibatches that `ppo`, `poca` and on-policy `auto` share."""

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.batches import Rollout
from tiltyard.learners import health
from tiltyard.learners.adam import Adam
from tiltyard.learners.critics import CriticBatch, Estimates, build_critic, weighted
from tiltyard.learners.learner import Learner
from tiltyard.learners.minibatches import Minibatch, mean_over
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Report, Resources, Stateful
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution

POLICY_LOSS = "Losses/Policy Loss"


class Targets(NamedTuple):
    """What stays fixed through an epoch. Each tensor has a row for each step."""

    old_log_prob: Tensor  # [steps, components]
    advantage: Tensor  # [steps, 1]
    returns: Tensor  # [steps, heads]
    before: Estimates
    beta: float  # the weight of the term that keeps the policy exploring
    clip: float
    baseline_clip: float
    entropy_weight: float | None = None  # for a learner whose `beta` weighs another term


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
    entropy_weight: float | None = None

    def log_ratio(self, actions: ActionDistribution) -> Tensor:
        """[steps, components]: the new log-probabilities minus those of the policy that acted."""
        return actions.log_prob(self.continuous, self.discrete) - self.old_log_prob


class OnPolicyLearner(Learner):
    """A subclass works out `Targets`, and supplies the policy's loss and the optimisers' step."""

    def __init__(
        self, actor: Actor, settings: BehaviorSettings, resources: Resources, extra_heads: int = 0
    ) -> None:
        super().__init__(actor, settings, resources)
        self.critic = build_critic(actor, settings, len(self.rewards) + extra_heads)
        self.optimizer = Adam({"actor": actor, "critic": self.critic.network})
        self.actor_optimizer, self.critic_optimizer = self.optimizer.split()
        self.differentiate = self.recorded(self._differentiate)
        self._step = self.captured(self._gradient_step)

    @abstractmethod
    def policy_loss(
        self, actions: ActionDistribution, batch: PolicyBatch, trunk: Tensor
    ) -> tuple[Tensor, Report]:
        """What the actor minimises, and what to report. `trunk` is its features before memory."""

    @abstractmethod
    def step_optimizers(self, rate: float, in_critic_warmup: bool) -> Report: ...

    def own_parts(self) -> dict[str, Stateful]:
        return {"critic": self.critic.network, "optimizer": self.optimizer}

    def normalized(self, raw: Rollout) -> Rollout:
        """Its images stay bytes, and are normalised when `observed` takes some."""
        normalizers = self.actor.normalizers
        rows = replace(raw.rows, observations=normalizers.all_but_images(raw.rows.observations))
        return replace(raw, rows=rows, on_reading=normalizers.only_images)

    def learn_from(
        self,
        raw: Rollout,
        rollout: Rollout,  # the same, normalised
        minibatches: list[Minibatch],
        targets: Targets,
        rate: float,
        in_critic_warmup: bool,
    ) -> Metrics:
        """One gradient step on each minibatch. Returns the means of their reports."""

        def learn(at: Minibatch) -> Metrics:
            report = self._step(*self.batches(rollout, at, targets), rate, in_critic_warmup)
            self.gradient_steps += 1
            if not self.rewards.are_learned:
                return {**report}
            transitions = Transitions(raw.rows, at.steps, raw.successor[at.steps], at.valid)
            return {**report, **self.rewards.learn(transitions)}

        return mean_over(minibatches, learn)

    def batches(
        self, rollout: Rollout, at: Minibatch, targets: Targets
    ) -> tuple[PolicyBatch, CriticBatch | None]:
        """There is none for a critic whose update is deferred."""
        rows, inputs = rollout.rows, rollout.observed(at.steps)
        columns = rows.mask, rows.continuous, rows.discrete, targets.old_log_prob, targets.advantage
        mask, continuous, discrete, old, advantage = [x.index_select(0, at.steps) for x in columns]
        memory = rows.memory.index_select(0, at.starts)
        weights = targets.beta, targets.clip, targets.entropy_weight
        return (
            PolicyBatch(
                inputs, memory, mask, continuous, discrete, old, advantage, at.valid, *weights
            ),
            None if self.defers else self.critic_batch(rollout, at, targets),
        )

    def critic_batch(self, rollout: Rollout, at: Minibatch, targets: Targets) -> CriticBatch:
        return self.critic.batch(
            rollout, at, targets.before, targets.returns, targets.baseline_clip
        )

    @torch.no_grad()
    def policy_shift(self, batch: PolicyBatch, *, clips_jointly: bool) -> Metrics:
        """How far the actor has moved from the policy that acted."""
        actions, _ = self.actor.distribution(batch.inputs, batch.mask, batch.memory)
        log_ratio = batch.log_ratio(actions)
        return health.policy_shift(log_ratio, batch.valid, batch.clip, clips_jointly=clips_jointly)

    def _differentiate(self, policy: PolicyBatch, critic: CriticBatch | None) -> Report:
        """Put one minibatch's gradient into the optimiser."""
        actions, heads = self.actor.distribution(policy.inputs, policy.mask, policy.memory)
        loss, report = self.policy_loss(actions, policy, heads.trunk)
        if critic is None:
            self.actor_optimizer.differentiate(loss)
        else:
            report |= (losses := self.critic.losses(critic, policy.inputs, heads.features))
            self.optimizer.differentiate(loss + weighted(losses))
        return {tag: value.detach() for tag, value in report.items()}

    def _gradient_step(
        self, policy: PolicyBatch, critic: CriticBatch | None, rate: float, in_critic_warmup: bool
    ) -> Report:
        return self.differentiate(policy, critic) | self.step_optimizers(rate, in_critic_warmup)
