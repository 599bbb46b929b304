"""Proximal policy optimisation (Schulman et al. 2017). Given a `GroupCritic`, it is MA-POCA."""

from functools import partial
from typing import cast

import torch
from torch import Tensor

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import OnPolicyHyperparameters
from tiltyard.devices.recording.recorded import recorded
from tiltyard.experience.batches import Rollout
from tiltyard.experience.rollouts import Rollouts
from tiltyard.learners import health, schedules
from tiltyard.learners.critics import CriticBatch, SharedCritic, lambda_returns, weighted
from tiltyard.learners.losses import acted_log_prob, clipped_policy_loss, masked_mean, standardized
from tiltyard.learners.minibatches import Minibatch, mean_over, shuffled
from tiltyard.learners.on_policy import POLICY_LOSS, OnPolicyLearner, PolicyBatch, Targets
from tiltyard.learners.types import Metrics, Report, Resources, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution

# Multiply-adds in a minibatch's forward pass. With less, a thread mostly holds the GIL.
_LEAST_WORK_APART = 10_000_000


def ppo_loss(actions: ActionDistribution, batch: PolicyBatch) -> tuple[Tensor, Report]:
    """The clipped loss less the entropy bonus. ML-Agents reports the size of the former."""
    loss = clipped_policy_loss(
        batch.log_ratio(actions), batch.advantage, batch.valid, clip=batch.clip
    )
    return loss - batch.beta * masked_mean(actions.entropy(), batch.valid), {
        POLICY_LOSS: loss.abs()
    }


class PPO(OnPolicyLearner):
    """If it `defers`, the critic learns beside the actor, and goes on while the game plays.

    The two share no weights and their targets are fixed, so the order changes no result.
    """

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        self.hyperparameters = cast(OnPolicyHyperparameters, settings.hyperparameters)
        size = self.hyperparameters.buffer_size
        self.buffer = self.new_rollouts(Rollouts, size, self.critic.memory_size)
        self.defers = (
            resources.game_runs_in_background
            and self.has_spare_core
            and self.work >= _LEAST_WORK_APART
            and not (settings.threaded or isinstance(self.critic, SharedCritic))
        )
        self._critic_gradient = recorded(self._differentiate_critic, resources.device)

    def learn(self, batch: Rollout, step: int) -> UpdateResult:
        given, progress = self.hyperparameters, self.progress(step)
        rate = schedules.learning_rate(given.learning_rate_schedule, given.learning_rate, progress)
        beta = schedules.beta(given.beta_schedule, given.beta, progress)
        clip = schedules.epsilon(given.epsilon_schedule, given.epsilon, progress)
        targets = self.targets(batch, rollout := self.normalized(batch), beta, clip)
        sizes, random = (batch.sequence_length, given.batch_size), self.resources.random
        minibatches = [
            minibatch
            for _ in range(given.num_epoch)
            for minibatch in shuffled(batch.lengths, *sizes, random, self.resources.device)
        ]
        in_warmup = self.in_critic_warmup(step)

        def learn_values(at: Minibatch) -> Metrics:
            critic = self.critic_batch(rollout, at, targets)
            losses = self._critic_gradient(critic, rollout.observed(at.steps))
            self.critic_optimizer.step(rate)
            return {**losses}

        metrics = self.defer(partial(mean_over, minibatches, learn_values)) if self.defers else {}
        metrics |= self.learn_from(batch, rollout, minibatches, targets, rate, in_warmup)

        before = targets.before
        metrics |= before.metrics(self.rewards.labels, targets.returns)
        metrics |= {"Policy/Learning Rate": rate, "Policy/Beta": beta, "Policy/Epsilon": clip}
        if self.is_measuring_due():
            sample, _ = self.batches(rollout, minibatches[0], targets)
            metrics |= self.policy_shift(sample, clips_jointly=False)
            metrics[health.GRADIENT_NORM] = self.actor_optimizer.gradient.norm()
        return UpdateResult(metrics, before.carried_memory(batch.steps))

    @torch.no_grad()
    def targets(self, raw: Rollout, rollout: Rollout, beta: float, clip: float) -> Targets:
        """`rollout` is `raw` with its observations normalised."""
        before = self.critic.estimate(rollout)
        reward, continues = self.rewards.of_rollout(raw)
        gamma, lambd = self.rewards.gamma, self.hyperparameters.lambd
        returns = lambda_returns(raw, before.value, reward, continues, gamma, lambd)
        advantage = standardized((returns - before.baseline[: raw.steps]).mean(1, keepdim=True))
        old_log_prob = acted_log_prob(self.actor.spec.actions, raw.rows[: raw.steps])
        return Targets(old_log_prob, advantage, returns, before, beta, clip, baseline_clip=clip)

    def policy_loss(
        self, actions: ActionDistribution, batch: PolicyBatch, trunk: Tensor
    ) -> tuple[Tensor, Report]:
        return ppo_loss(actions, batch)

    def step_optimizers(self, rate: float, in_critic_warmup: bool) -> Report:
        if self.defers or in_critic_warmup:
            self.actor_optimizer.step(0.0 if in_critic_warmup else rate)
        if not self.defers:
            (self.critic_optimizer if in_critic_warmup else self.optimizer).step(rate)
        return {}

    def _differentiate_critic(self, batch: CriticBatch, inputs: list[Tensor]) -> Report:
        losses = self.critic.losses(batch, inputs, features=inputs[0][:0])
        self.critic_optimizer.differentiate(weighted(losses))
        return {tag: value.detach() for tag, value in losses.items()}
