"""`auto`'s learner for fast games: PPO, with its settings tied to what it measures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tiltyard.config.sections.auto import FEW_ACTIONS, GAMMA, AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Steps
from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import Index
from tiltyard.experience.rollouts import FreshRollouts
from tiltyard.learners import health
from tiltyard.learners.adam import Adam
from tiltyard.learners.auto.input_scale import follow_inputs
from tiltyard.learners.auto.joint_policy import (
    AdaptiveRate,
    Sharpness,
    SignalStrength,
    joint_gradient,
    joint_loss,
)
from tiltyard.learners.auto.meters import EpisodeLength, discount
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.value_scale import ValueScale
from tiltyard.learners.critics import CriticBatch, Estimates, build_critic, lambda_returns, weighted
from tiltyard.learners.fast.gradient import Gradient, Report
from tiltyard.learners.learner import Learner
from tiltyard.learners.losses import standardized
from tiltyard.learners.minibatches import Minibatch, cut_sequences, mean_over, shuffled
from tiltyard.learners.policy_gradient import PolicyBatch, policy_batch
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.schedules import refining_rate
from tiltyard.learners.types import Metrics, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution

_CLIP = 0.2
_BARRIER, _EXPLORING_BARRIER = 0.01, 0.05
_LAST_STD = 0.1  # of continuous actions, at the end of training
_LONGEST_HORIZON, _NOVELTY_HORIZON = 1_000, 100  # steps, for the discounts
_EPISODES_PER_UPDATE = 16
_LEAST_MINIBATCHES = 4
_SKILLED_RATE = 0.1  # of the greatest, to begin with, for a policy that is already good


def rollout_size(step: int, length: float, agents: int) -> int:
    """Small at first, when any signal is large, and larger as training goes on."""
    episodes = min(_EPISODES_PER_UPDATE * length, 4_096)
    return int(max(512, episodes, min(step / 64, 8_192), min(length, 16) * agents))


def trace_decay(length: float, dimensions: int) -> float:
    """Lambda. The more an agent decides at each step, the less a later reward says about it.

    In an episode of a few steps the critic is soon right, and later rewards only add noise.
    """
    horizon = min(max(length / (25 * max(dimensions, 1)), 10), 20)
    return 1 - 1 / min(horizon, max((length / 5) ** 2, 1.25))


class OnPolicy(Learner):
    """Its critic has a head for each reward signal, and a last one for novelty."""

    buffer: FreshRollouts

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        self._own = own = cast(AutoHyperparameters, settings.hyperparameters)
        self.critic = build_critic(actor, settings, len(self.rewards) + 1)
        self.value_scale = ValueScale(cast(nn.Linear, self.critic.network.heads))
        self.optimizer = Adam({"actor": actor, "critic": self.critic.network})
        self._actor_optimizer, self._critic_optimizer = self.optimizer.split()
        self._actor_optimizer.epsilon = 1e-5  # so that a vanishing gradient is not magnified
        self._is_critic_cheap = False
        if own.shares_critic:
            self._shared_gradient = Gradient([self.optimizer], self._shared_losses)
        else:
            self.policy_gradient = joint_gradient(actor, self._actor_optimizer)
            self.critic_gradient = self.critic.gradient(self._critic_optimizer)
            self._is_critic_cheap = bool(self.critic_gradient.fast) and not self.critic.memory_size
        self.rate, self.signal, self.length = AdaptiveRate(), SignalStrength(), EpisodeLength()
        self.sharpness = Sharpness()
        self.novelty = Novelty(actor.normalizers, own.exploration)
        self._agents = resources.agents
        self.buffer = self.new_rollouts(FreshRollouts, self._size(0), self.critic.memory_size)
        self._step = self.captured(self._gradient_step)

    def own_parts(self) -> dict[str, Stateful]:
        names = "value_scale", "optimizer", "rate", "signal", "sharpness", "length", "novelty"
        return {"critic": self.critic.network} | {name: getattr(self, name) for name in names}

    def protect_skill(self, *, has_new_critic: bool) -> None:
        super().protect_skill(has_new_critic=has_new_critic)
        self.novelty.end()
        self.rate.share = min(self.rate.share, _SKILLED_RATE)
        self.sharpness.factor = 1.0  # so that its choices stay as sure as they are

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        """The actor's normalisers wait for the update, so that a rollout has one policy."""
        self.rewards.observe(observations)

    def follow(self, steps: Steps, slots: Index, acted: NDArray[np.bool_]) -> None:
        self.length.follow(steps, slots, acted)
        self.novelty.follow(steps, acted)
        self._agents = max(self._agents, len(steps) - steps.ended)
        if not self.gradient_steps and len(self.length.recent) >= _EPISODES_PER_UPDATE:
            self.buffer.size = self._size(0)

    def learn(self, batch: Rollout, step: int) -> UpdateResult:
        own, late = self._own, self.resources.refinement(step)
        is_first = self.actor.normalizers.start_from(batch.rows.observations)
        inputs = self.actor.normalizers(batch.rows.observations)
        rollout = replace(batch, rows=replace(batch.rows, observations=inputs))
        acted = batch.rows[: batch.steps]
        acting = ActionDistribution.from_packed(self.actor.spec.actions, acted.distribution)
        old_log_prob = acting.log_prob(acted.continuous, acted.discrete)
        reward, continues, gamma = self._rewards(batch)
        lambd = self._lambda()
        barrier = _BARRIER * (1 - late) + _EXPLORING_BARRIER * self.novelty.weight
        moves = not self.is_settling(step)
        rate = own.learning_rate * min(self.rate.share, refining_rate(late)) * moves

        def learn(minibatch: Minibatch) -> Metrics:
            policy = policy_batch(rollout, minibatch, old_log_prob, advantage, barrier, _CLIP)
            critic = self.critic.batch(rollout, minibatch, policy.inputs, before, returns, math.inf)
            metrics: Metrics = {**self._step(policy, critic, rate)}
            self.gradient_steps += 1
            if self.rewards.are_learned:
                now, _, valid = minibatch
                then = batch.successor[now]
                metrics |= self.rewards.learn(Transitions(batch.rows, now, then, valid))
            return metrics

        metrics: Metrics = {}
        for epoch in range(max(own.num_epoch, 1)):
            if epoch == 0 or self._is_critic_cheap:  # a better critic gives better advantages
                before = self._estimate(rollout)
                returns = lambda_returns(batch, before.value, reward, continues, gamma, lambd)
                by_head = returns - before.baseline[: batch.steps]
                advantage = self._combined(by_head)
                if epoch == 0:
                    strength = self._strength(by_head)
                    rate *= strength
                    self.value_scale.follow(returns)
                    fit = health.explained_variance(
                        before.value[: batch.steps, :-1], returns[:, :-1]
                    )
                returns = self.value_scale.standardize(returns)
            if own.num_epoch:
                metrics = mean_over(minibatches := self._minibatches(batch), learn)

        if own.num_epoch and self.is_measuring_due():
            sample = policy_batch(rollout, minibatches[0], old_log_prob, advantage, barrier, _CLIP)
            metrics = health.policy_shift(self.actor, sample, clips_jointly=True) | metrics
        metrics[health.EXPLAINED_VARIANCE] = fit
        target_kl = own.target_kl * (1 - 0.9 * late) * strength**2
        if moves:
            self.rate.follow(float(metrics.get(health.KL, 0.0)), target_kl)
        self._reduce_noise(late)
        if not is_first:
            seen = [x.numpy(force=True) for x in acted.observations]
            follow_inputs(self.actor.normalizers, seen, self.actor, self.critic.network)
        self.buffer.size = self._size(step)
        metrics |= before.metrics(self.rewards.labels, batch.steps)
        metrics |= {"Policy/Learning Rate": rate, "Policy/Discount": gamma[0]}
        carried = before.memory[batch.steps :] if self.critic.memory_size else None
        return UpdateResult(metrics, carried)

    def _reduce_noise(self, late: float) -> None:
        if isinstance(self.actor.log_std, nn.Parameter):
            self.actor.log_std.detach().clamp_(max=late * math.log(_LAST_STD))
        if self.actor.logits and not self.settings.self_play:  # an opponent exploits a sure choice
            self.sharpness.follow(self.actor.logits, late)

    def _gradient_step(self, policy: PolicyBatch, critic: CriticBatch, rate: float) -> Report:
        if self._own.shares_critic:
            report = self._shared_gradient((policy, critic))
        else:
            report = self.critic_gradient(critic) | self.policy_gradient(policy)
        gradient = self._actor_optimizer.gradient
        gradient /= (norm := gradient.norm()).clamp(min=1)
        self._actor_optimizer.step(rate)
        self._critic_optimizer.step(self._own.learning_rate)
        return report | {health.GRADIENT_NORM: norm}

    def _shared_losses(self, batch: tuple[PolicyBatch, CriticBatch]) -> tuple[list[Tensor], Report]:
        total, report, features = joint_loss(self.actor, batch[0])
        losses = self.critic.losses(batch[1]._replace(inputs=[features]))
        return [total + weighted(losses)], losses | report

    @torch.no_grad()
    def _rewards(self, batch: Rollout) -> tuple[Tensor, Tensor, Tensor]:
        """For each head: the rewards, 1.0 where the next state's value counts, and the discount."""
        length, gamma = self.length.typical, self.rewards.gamma
        if self.settings.is_open(*GAMMA):
            is_noisy = self.length.can_end or self.actor.spec.actions.count > FEW_ACTIONS
            gamma[0] = discount(length, _LONGEST_HORIZON, is_noisy=is_noisy)
        reward, continues = self.rewards.of_rollout(batch)
        bonus = reward.new_zeros(len(reward), 1)
        if self.novelty.weight:
            bonus = self.novelty.bonus(batch.rows.observations)[batch.successor, None]
        return (
            torch.cat([reward, bonus], dim=1),
            torch.cat([continues, torch.ones_like(bonus)], dim=1),  # dying must not end curiosity
            torch.cat([gamma, gamma.new_full([1], discount(length, _NOVELTY_HORIZON))]),
        )

    @torch.no_grad()
    def _estimate(self, rollout: Rollout) -> Estimates:
        value, baseline, memory = self.critic.estimate(rollout)
        restored = self.value_scale.restore(value)
        baseline = restored if baseline is value else self.value_scale.restore(baseline)
        return Estimates(restored, baseline, memory)

    def _combined(self, advantages: Tensor) -> Tensor:
        """[steps, 1], from one column for each head."""
        paid = standardized(advantages[:, :-1].sum(dim=1, keepdim=True))
        if not (weight := self.novelty.weight):
            return paid
        # Until the first event, the game's own advantages are only the critic's errors.
        has_signal = bool(self.novelty.events or self.rewards.are_learned)
        return standardized(paid * has_signal + weight * standardized(advantages[:, -1:]))

    def _strength(self, advantages: Tensor) -> float:
        strength = self.signal.follow(float(advantages[:, :-1].sum(dim=1).std(correction=0)))
        return 1.0 if self.novelty.weight else strength

    def _minibatches(self, batch: Rollout) -> list[Minibatch]:
        """Each has about `batch_size` real steps, however short the sequences are."""
        length = min(batch.sequence_length, int(batch.lengths.max()))
        sequences = len(cut_sequences(batch.lengths, length)[0])
        count = max(round(batch.steps / self._own.batch_size), _LEAST_MINIBATCHES)
        size, given = max(sequences // count, 1) * length, self.resources
        return list(shuffled(batch.lengths, length, size, given.random, given.device))

    def _size(self, step: int) -> int:
        if self.settings.is_open("hyperparameters", "buffer_size"):
            size = rollout_size(step, self.length.typical, self._agents)
            return min(size, max(self.settings.max_steps // 8, 64))
        return self._own.buffer_size

    def _lambda(self) -> float:
        if self.settings.is_open("hyperparameters", "lambd"):
            actions = self.actor.spec.actions
            dimensions = actions.continuous + sum(actions.branches) - len(actions.branches)
            return trace_decay(self.length.typical, dimensions)
        return self._own.lambd
