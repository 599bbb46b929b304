"""Proximal policy optimisation (Schulman et al. 2017). Given a `GroupCritic`, it is MA-POCA."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tiltyard.config.sections.behavior import BehaviorSettings, OnPolicyHyperparameters
from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import move
from tiltyard.learners import schedules
from tiltyard.learners.adam import Adam
from tiltyard.learners.critics import (
    VALUE_LOSS,
    Critic,
    CriticBatch,
    Estimates,
    SeparateCritic,
    weighted,
)
from tiltyard.learners.fast.dense import is_plain
from tiltyard.learners.fast.ppo import DensePPO
from tiltyard.learners.learner import Metrics, Stateful, UpdateResult
from tiltyard.learners.losses import (
    clipped_policy_loss,
    generalized_advantages,
    masked_mean,
    standardized,
)
from tiltyard.learners.minibatches import Minibatch, shuffled
from tiltyard.learners.rewards.signals import Rewards, Transitions
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution

POLICY_LOSS = "Losses/Policy Loss"


class Targets(NamedTuple):
    """What stays fixed through an update, one row for each step."""

    old_log_prob: Tensor  # [steps, components]
    advantage: Tensor  # [steps, 1]
    returns: Tensor  # [steps, signals]
    before: Estimates


class PPO:
    """With `defer_critic`, an update trains the actor, and the critic is its remainder.

    The two share no weights and their targets are fixed, so the order changes no result.
    """

    def __init__(
        self,
        actor: Actor,
        critic: Critic,
        rewards: Rewards,
        settings: BehaviorSettings,
        random: np.random.Generator,
        *,
        defer_critic: bool = False,
    ) -> None:
        assert isinstance(settings.hyperparameters, OnPolicyHyperparameters)
        self._settings = settings.hyperparameters
        self._max_steps = max(settings.max_steps, 1)
        self._actor, self._critic, self._rewards, self._random = actor, critic, rewards, random
        self.optimizer = Adam({"actor": actor, "critic": critic.network})
        self._at_once, self._deferred = self.optimizer, None
        if defer_critic:
            self._at_once, self._deferred = self.optimizer.split()
        self.by_hand = None
        if is_plain(actor) and isinstance(critic, SeparateCritic):
            self.by_hand = DensePPO(actor, critic)
        self.critic_memory_size = critic.memory_size
        self.gradient_steps = 0

    def parts(self) -> dict[str, Stateful]:
        parts = self._rewards.parts()
        return {"critic": self._critic.network, "optimizer": self.optimizer, **parts}

    def update(self, batch: Rollout, step: int) -> UpdateResult:
        settings, device = self._settings, batch.successor.device
        rate, beta, clip = self._scheduled(step / self._max_steps)
        inputs = self._actor.normalizers(batch.rows.observations)
        rollout = replace(batch, rows=replace(batch.rows, observations=inputs))
        targets, metrics = self._targets(batch, rollout)

        sizes = batch.sequence_length, settings.batch_size
        minibatches = [
            minibatch
            for _ in range(settings.num_epoch)
            for minibatch in shuffled(batch.lengths, *sizes, self._random, device)
        ]

        def learn(minibatch: Minibatch) -> Metrics:
            losses = self.differentiate(rollout, minibatch, targets, beta, clip)
            self._at_once.step(rate)
            self.gradient_steps += 1
            if self._rewards.are_learned:
                now, _, valid = minibatch
                then = batch.successor[now]
                losses |= self._rewards.learn(Transitions(batch.rows, now, then, valid))
            return losses | {POLICY_LOSS: torch.as_tensor(losses[POLICY_LOSS]).abs()}

        def learn_values(optimizer: Adam, minibatch: Minibatch) -> Metrics:
            inputs, returns = rollout.observed(minibatch.steps), targets.returns[minibatch.steps]
            exercise = CriticBatch(rollout, targets.before, minibatch, inputs, returns, clip)
            if self.by_hand:
                with self.by_hand.mode():
                    losses = {VALUE_LOSS: self.by_hand.of_value_loss(exercise)}
            else:
                losses = self._critic.losses(exercise)
                optimizer.differentiate(weighted(losses))
            optimizer.step(rate)
            return {tag: loss.detach() for tag, loss in losses.items()}

        metrics |= _mean_over(minibatches, learn)
        metrics |= {"Policy/Learning Rate": rate, "Policy/Beta": beta, "Policy/Epsilon": clip}
        carried = targets.before.memory[batch.steps :] if self.critic_memory_size else None
        if self._deferred is None:
            return UpdateResult(metrics, carried)
        remainder = partial(_mean_over, minibatches, partial(learn_values, self._deferred))
        return UpdateResult(metrics, carried, remainder)

    def differentiate(
        self, rollout: Rollout, batch: Minibatch, targets: Targets, beta: float, clip: float
    ) -> Metrics:
        """Put one minibatch's gradient into the optimiser, and return its losses."""
        rows, inputs = rollout.rows, rollout.observed(batch.steps)
        mask, continuous, discrete, old_log_prob, advantage, returns = (
            column.index_select(0, batch.steps) if column.shape[1] else column[: len(batch.steps)]
            for column in (rows.mask, rows.continuous, rows.discrete, *targets[:3])
        )
        exercise = CriticBatch(rollout, targets.before, batch, inputs, returns, clip)
        losses: dict[str, Tensor] = {}
        if self.by_hand:
            with self.by_hand.mode():
                policy_loss = self.by_hand.of_policy_loss(
                    exercise, mask, continuous, discrete, old_log_prob, advantage, beta
                )
                if self._deferred is None:
                    losses[VALUE_LOSS] = self.by_hand.of_value_loss(exercise)
            return {**losses, POLICY_LOSS: policy_loss}

        features, _ = self._actor.body(inputs, rows.memory[batch.starts])
        actions = self._actor.distribution(features, mask)
        log_ratio = actions.log_prob(continuous, discrete) - old_log_prob
        policy_loss = clipped_policy_loss(log_ratio, advantage, batch.valid, clip=clip)
        total = policy_loss - beta * masked_mean(actions.entropy(), batch.valid)
        if self._deferred is None:
            losses = self._critic.losses(exercise._replace(features=features))
            total = total + weighted(losses)
        self._at_once.differentiate(total)
        return {tag: loss.detach() for tag, loss in (losses | {POLICY_LOSS: policy_loss}).items()}

    @torch.no_grad()
    def _targets(self, raw: Rollout, rollout: Rollout) -> tuple[Targets, Metrics]:
        steps, successor = raw.steps, raw.successor
        now = torch.arange(steps, device=successor.device)
        reward, continues = self._rewards.evaluate(Transitions(raw.rows, now, successor))
        # What the survivors go on to earn is also to the credit of a member that died.
        continues = continues.masked_fill(raw.outlived[successor, None], 1)
        before = self._critic.estimate(rollout)
        value, baseline = before.value[:steps], before.baseline[:steps]
        is_last = torch.from_numpy(np.isin(np.arange(steps), np.cumsum(raw.lengths) - 1))
        returns = value + generalized_advantages(
            reward,
            value,
            before.value[successor] * continues,
            move(is_last, now.device),
            gamma=self._rewards.gamma,
            lambd=self._settings.lambd,
        )
        advantage = standardized((returns - baseline).mean(dim=1, keepdim=True))

        acted = raw.rows[:steps]
        acting = ActionDistribution.from_packed(self._actor.spec.actions, acted.distribution)
        old_log_prob = acting.log_prob(acted.continuous, acted.discrete)

        metrics: Metrics = {}
        for column, label in enumerate(self._rewards.labels):
            metrics[f"Policy/{label} Value Estimate"] = value[:, column].mean()
            if before.baseline is not before.value:
                metrics[f"Policy/{label} Baseline Estimate"] = baseline[:, column].mean()
        return Targets(old_log_prob, advantage, returns, before), metrics

    def _scheduled(self, progress: float) -> tuple[float, float, float]:
        settings = self._settings
        return (
            schedules.learning_rate(
                settings.learning_rate_schedule, settings.learning_rate, progress
            ),
            schedules.beta(settings.beta_schedule, settings.beta, progress),
            schedules.epsilon(settings.epsilon_schedule, settings.epsilon, progress),
        )


def _mean_over(minibatches: list[Minibatch], learn: Callable[[Minibatch], Metrics]) -> Metrics:
    # Summed in place: small tensors that outlive large ones would keep their memory from reuse.
    totals: dict[str, Tensor] = {}
    for minibatch in minibatches:
        for tag, loss in learn(minibatch).items():
            if tag not in totals:
                totals[tag] = torch.zeros((), device=minibatch.steps.device)
            totals[tag] += loss
    return {tag: total / len(minibatches) for tag, total in totals.items()}
