"""`auto`'s learner for fast games: PPO, with its settings tied to what it measures."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from tiltyard.config.sections.auto import FEW_ACTIONS, GAMMA, AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.batches import Rollout
from tiltyard.experience.messages import PlayedSteps
from tiltyard.experience.rollouts import FreshRollouts
from tiltyard.learners import health
from tiltyard.learners.auto.input_scale import follow_inputs
from tiltyard.learners.auto.joint_policy import (
    AdaptiveRate,
    Sharpness,
    SignalStrength,
    joint_loss,
)
from tiltyard.learners.auto.meters import EpisodeLength, discount
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.value_scale import ValueScale
from tiltyard.learners.critics import Estimates, SeparateCritic, lambda_returns
from tiltyard.learners.losses import acted_log_prob, standardized
from tiltyard.learners.minibatches import Minibatch, cut_sequences, shuffled
from tiltyard.learners.on_policy import OnPolicyLearner, PolicyBatch, Targets
from tiltyard.learners.schedules import refining_rate
from tiltyard.learners.types import Metrics, Report, Resources, Stateful, UpdateResult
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


class OnPolicy(OnPolicyLearner):
    """Its critic has a head for each reward signal, and a last one for novelty."""

    buffer: FreshRollouts

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources, extra_heads=1)
        self._own = own = cast(AutoHyperparameters, settings.hyperparameters)
        self.value_scale = ValueScale(cast(nn.Linear, self.critic.network.heads))
        self.actor_optimizer.epsilon = 1e-5  # so that a vanishing gradient is not magnified
        body = actor.body
        is_dense = not (body.senses.images or body.senses.entities or body.hyper or body.memory)
        self._is_critic_cheap = is_dense and isinstance(self.critic, SeparateCritic)
        self.rate, self.signal, self.length = AdaptiveRate(), SignalStrength(), EpisodeLength()
        self.sharpness = Sharpness()
        self.novelty = Novelty(actor.normalizers, own.exploration)
        self._agents = resources.agents
        self.buffer = self.new_rollouts(FreshRollouts, self._size(0), self.critic.memory_size)

    def own_parts(self) -> dict[str, Stateful]:
        names = "value_scale", "rate", "signal", "sharpness", "length", "novelty"
        return super().own_parts() | {name: getattr(self, name) for name in names}

    def start_fine_tuning(self, *, has_new_critic: bool, step: int = 0) -> None:
        super().start_fine_tuning(has_new_critic=has_new_critic, step=step)
        self.novelty.end()
        self.rate.share = min(self.rate.share, _SKILLED_RATE)
        self.sharpness.factor = 1.0  # so that its choices stay as sure as they are

    def on_steps(self, played: PlayedSteps) -> None:
        """The actor's normalisers wait for the update, so that a rollout has one policy."""
        steps, slots, acted, *_ = played
        self.length.follow(steps, slots, acted)
        self.novelty.follow(steps, acted)
        self._agents = max(self._agents, len(steps) - steps.ended)
        if not self.gradient_steps and len(self.length.recent) >= _EPISODES_PER_UPDATE:
            self.buffer.size = self._size(0)

    def learn(self, batch: Rollout, step: int) -> UpdateResult:
        own, late = self._own, self.resources.refinement(step)
        is_first = self.actor.normalizers.start_from(batch.rows.observations)
        rollout, acted = self.normalized(batch), batch.rows[: batch.steps]
        old_log_prob = acted_log_prob(self.actor.spec.actions, acted)
        reward, continues, gamma = self._rewards(batch)
        lambd = self._lambda()
        barrier = _BARRIER * (1 - late) + _EXPLORING_BARRIER * self.novelty.weight
        moves = not self.in_critic_warmup(step)
        rate = own.learning_rate * min(self.rate.share, refining_rate(late)) * moves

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
                    estimates = before.metrics(self.rewards.labels, returns)
                returns = self.value_scale.standardize(returns)
                targets = Targets(
                    old_log_prob, advantage, returns, before, barrier, _CLIP, math.inf
                )
            if own.num_epoch:
                minibatches = self._minibatches(batch)
                metrics = self.learn_from(batch, rollout, minibatches, targets, rate, not moves)

        if own.num_epoch and self.is_measuring_due():
            sample, _ = self.batches(rollout, minibatches[0], targets)
            metrics = self.policy_shift(sample, clips_jointly=True) | metrics
        target_kl = own.target_kl * (1 - 0.9 * late) * strength**2
        if moves:
            self.rate.follow(float(metrics.get(health.KL, 0.0)), target_kl)
        self._reduce_noise(late)
        if not is_first:
            seen = [x.numpy(force=True) for x in acted.observations]
            follow_inputs(self.actor.normalizers, seen, self.actor, self.critic.network)
        self.buffer.size = self._size(step)
        metrics |= estimates
        metrics |= {"Policy/Learning Rate": rate, "Policy/Discount": gamma[0]}
        return UpdateResult(metrics, before.carried_memory(batch.steps))

    def _reduce_noise(self, late: float) -> None:
        if isinstance(self.actor.log_std, nn.Parameter):
            self.actor.log_std.detach().clamp_(max=late * math.log(_LAST_STD))
        if self.actor.logits and not self.settings.self_play:  # an opponent exploits a sure choice
            self.sharpness.follow(self.actor.logits, late)

    def policy_loss(self, actions: ActionDistribution, batch: PolicyBatch) -> tuple[Tensor, Report]:
        return joint_loss(actions, batch)

    def step_optimizers(self, rate: float, in_critic_warmup: bool) -> Report:
        gradient = self.actor_optimizer.gradient
        gradient /= (norm := gradient.norm()).clamp(min=1)
        self.actor_optimizer.step(rate)
        self.critic_optimizer.step(self._own.learning_rate)
        return {health.GRADIENT_NORM: norm}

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
