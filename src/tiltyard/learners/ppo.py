"""Proximal policy optimisation (Schulman et al. 2017). Given a `GroupCritic`, it is MA-POCA."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import OnPolicyHyperparameters
from tiltyard.devices.threads import LEAST_WORK_APART
from tiltyard.experience.batches import Rollout
from tiltyard.experience.rollouts import Rollouts
from tiltyard.learners import health, schedules
from tiltyard.learners.adam import Adam
from tiltyard.learners.critics import CriticBatch, Estimates, build_critic, lambda_returns, weighted
from tiltyard.learners.fast.gradient import Gradient, Report
from tiltyard.learners.learner import Learner
from tiltyard.learners.losses import standardized
from tiltyard.learners.minibatches import Minibatch, mean_over, shuffled
from tiltyard.learners.policy_gradient import (
    POLICY_LOSS,
    PolicyBatch,
    policy_batch,
    policy_gradient,
    policy_loss,
)
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution


class Targets(NamedTuple):
    """What stays fixed through an update, one row for each step."""

    old_log_prob: Tensor  # [steps, components]
    advantage: Tensor  # [steps, 1]
    returns: Tensor  # [steps, signals]
    before: Estimates


class PPO(Learner):
    """If it `defers`, the critic learns beside the actor, and goes on while the game plays.

    The two share no weights and their targets are fixed, so the order changes no result.
    """

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        assert isinstance(settings.hyperparameters, OnPolicyHyperparameters)
        self._own = settings.hyperparameters
        self.critic = build_critic(actor, settings, len(self.rewards))
        self.optimizer = Adam({"actor": actor, "critic": self.critic.network})
        self._actor_optimizer, self._critic_optimizer = self.optimizer.split()
        if self._own.shares_critic:
            self._joint_gradient = Gradient([self.optimizer], self._joint_losses)
        else:
            self.policy_gradient = policy_gradient(actor, self._actor_optimizer)
            self.critic_gradient = self.critic.gradient(self._critic_optimizer)
            self.defers = resources.has_idle_core and not settings.threaded and self._suits_thread()
        self.buffer = self.new_rollouts(Rollouts, self._own.buffer_size, self.critic.memory_size)
        self._differentiate = self.compiled(self.differentiate)
        self._step = self.captured(self._gradient_step)

    def own_parts(self) -> dict[str, Stateful]:
        return {"critic": self.critic.network, "optimizer": self.optimizer}

    def learn(self, batch: Rollout, step: int) -> UpdateResult:
        rate, beta, clip = self._scheduled(self.progress(step))
        inputs = self.actor.normalizers(batch.rows.observations)
        rollout = replace(batch, rows=replace(batch.rows, observations=inputs))
        targets, metrics = self.targets(batch, rollout)

        is_settling = self.is_settling(step)
        sizes, random = (batch.sequence_length, self._own.batch_size), self.resources.random
        minibatches = [
            minibatch
            for _ in range(self._own.num_epoch)
            for minibatch in shuffled(batch.lengths, *sizes, random, self.resources.device)
        ]

        def learn(minibatch: Minibatch) -> Metrics:
            batches = self.batches(rollout, minibatch, targets, beta, clip)
            metrics: Metrics = {**self._step(*batches, rate, is_settling)}
            self.gradient_steps += 1
            if self.rewards.are_learned:
                now, _, valid = minibatch
                then = batch.successor[now]
                metrics |= self.rewards.learn(Transitions(batch.rows, now, then, valid))
            return metrics

        def learn_values(minibatch: Minibatch) -> Metrics:
            inputs = rollout.observed(minibatch.steps)
            known = targets.before, targets.returns, clip
            losses = self.critic_gradient(self.critic.batch(rollout, minibatch, inputs, *known))
            self._critic_optimizer.step(rate)
            return dict(losses)

        if self.defers:
            metrics |= self.defer(partial(mean_over, minibatches, learn_values))
        metrics |= mean_over(minibatches, learn)
        metrics |= {"Policy/Learning Rate": rate, "Policy/Beta": beta, "Policy/Epsilon": clip}
        if self.is_measuring_due():
            acted = targets.old_log_prob, targets.advantage, beta, clip
            sample = policy_batch(rollout, minibatches[0], *acted)
            metrics |= health.policy_shift(self.actor, sample, clips_jointly=False)
            metrics[health.GRADIENT_NORM] = self._actor_optimizer.gradient.norm()
        carried = targets.before.memory[batch.steps :] if self.critic.memory_size else None
        return UpdateResult(metrics, carried)

    def batches(
        self, rollout: Rollout, at: Minibatch, targets: Targets, beta: float, clip: float
    ) -> tuple[PolicyBatch, CriticBatch | None]:
        """There is none for a critic whose update is deferred."""
        policy = policy_batch(rollout, at, targets.old_log_prob, targets.advantage, beta, clip)
        if self.defers:
            return policy, None
        known = targets.before, targets.returns, clip
        return policy, self.critic.batch(rollout, at, policy.inputs, *known)

    def differentiate(self, policy: PolicyBatch, critic: CriticBatch | None) -> Report:
        """Put one minibatch's gradient into the optimiser, and return its losses."""
        if critic is None:
            return self.policy_gradient(policy)
        if self._own.shares_critic:
            return self._joint_gradient((policy, critic))
        return self.critic_gradient(critic) | self.policy_gradient(policy)

    @torch.no_grad()
    def targets(self, raw: Rollout, rollout: Rollout) -> tuple[Targets, Metrics]:
        """`rollout` is `raw` with its observations normalised."""
        before = self.critic.estimate(rollout)
        reward, continues = self.rewards.of_rollout(raw)
        gamma, lambd = self.rewards.gamma, self._own.lambd
        returns = lambda_returns(raw, before.value, reward, continues, gamma, lambd)
        advantage = standardized((returns - before.baseline[: raw.steps]).mean(1, keepdim=True))
        acted = raw.rows[: raw.steps]
        acting = ActionDistribution.from_packed(self.actor.spec.actions, acted.distribution)
        old_log_prob = acting.log_prob(acted.continuous, acted.discrete)
        metrics = before.metrics(self.rewards.labels, raw.steps)
        metrics[health.EXPLAINED_VARIANCE] = health.explained_variance(
            before.value[: raw.steps], returns
        )
        return Targets(old_log_prob, advantage, returns, before), metrics

    def _suits_thread(self) -> bool:
        """A small dense critic would hold the GIL, and a large one already uses several cores."""
        if not self.critic_gradient.fast or self.critic.memory_size:
            return True
        return self.work >= LEAST_WORK_APART and self.threads == 1

    def _gradient_step(
        self, policy: PolicyBatch, critic: CriticBatch | None, rate: float, is_settling: bool
    ) -> Report:
        losses = self._differentiate(policy, critic)
        if critic is None or is_settling:
            self._actor_optimizer.step(0.0 if is_settling else rate)
        if critic is not None:
            (self._critic_optimizer if is_settling else self.optimizer).step(rate)
        return losses | {POLICY_LOSS: losses[POLICY_LOSS].abs()}

    def _joint_losses(self, batch: tuple[PolicyBatch, CriticBatch]) -> tuple[list[Tensor], Report]:
        total, report, features = policy_loss(self.actor, batch[0])
        losses = self.critic.losses(batch[1]._replace(inputs=[features]))
        return [total + weighted(losses)], losses | report

    def _scheduled(self, progress: float) -> tuple[float, float, float]:
        own = self._own
        return (
            schedules.learning_rate(own.learning_rate_schedule, own.learning_rate, progress),
            schedules.beta(own.beta_schedule, own.beta, progress),
            schedules.epsilon(own.epsilon_schedule, own.epsilon, progress),
        )
