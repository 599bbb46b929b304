"""Soft actor-critic with a value network (Haarnoja et al. 2018) and tuned temperatures."""

import copy
import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import BehaviorSettings, SACHyperparameters
from tiltyard.experience.batches import Sequences
from tiltyard.experience.columns import move
from tiltyard.learners import schedules
from tiltyard.learners.adam import Adam
from tiltyard.learners.fast.dense import is_plain
from tiltyard.learners.fast.sac import DenseSAC
from tiltyard.learners.learner import Metrics, Stateful, UpdateResult
from tiltyard.learners.losses import masked_mean, value_loss
from tiltyard.learners.rewards.signals import Rewards, Transitions
from tiltyard.learners.sac_losses import (
    Losses,
    chosen_value,
    entropy_weights,
    expected_value,
    policy_objective,
    target_entropies,
)
from tiltyard.networks.actor import Actor
from tiltyard.networks.body import join
from tiltyard.networks.critics import QNetwork, ValueNetwork
from tiltyard.networks.distribution import ActionDistribution


class SAC:
    """With memory, the value network and both Q networks each keep a state for every agent.

    Training on a sequence leaves those states at the start of the next, ready for when it is drawn.
    """

    def __init__(
        self,
        actor: Actor,
        rewards: Rewards,
        settings: BehaviorSettings,
        random: np.random.Generator,
    ) -> None:
        assert isinstance(settings.hyperparameters, SACHyperparameters)
        self._settings = settings.hyperparameters
        self._max_steps = max(settings.max_steps, 1)
        self._actor, self._rewards, self._random = actor, rewards, random
        self._actions = actions = actor.spec.actions
        self._device = device = rewards.gamma.device

        shape = actor.spec, settings.network_settings, len(rewards)
        self.value = ValueNetwork(*shape).to(device)
        self.q1, self.q2 = QNetwork(*shape).to(device), QNetwork(*shape).to(device)
        self.target = copy.deepcopy(self.value).requires_grad_(False)
        self._target_entropy = torch.tensor(target_entropies(actions), device=device)
        self._entropy_weight = torch.tensor(entropy_weights(actions), device=device)
        self._offsets = torch.tensor([*accumulate(actions.branches, initial=0)][:-1], device=device)
        start = (
            torch.full_like(self._target_entropy, self._settings.init_entcoef)
            .clamp(min=1e-30)
            .log()
        )
        self.temperature = nn.ParameterDict({"log_alpha": nn.Parameter(start)})

        self.actor_optimizer = Adam({"actor": actor, "temperature": self.temperature})
        self.critic_optimizer = Adam({"value": self.value, "q1": self.q1, "q2": self.q2})
        # Both value networks as vectors, so that the target follows in one operation.
        self._target_weights = nn.utils.parameters_to_vector(self.target.parameters())
        nn.utils.vector_to_parameters(self._target_weights, self.target.parameters())
        self._value_weights = self.critic_optimizer.weights[: len(self._target_weights)]

        self.by_hand = None
        if is_plain(actor) and not (actions.branches or actor.body.memory):
            critics = self.q1, self.q2, self.value, self.target
            self.by_hand = DenseSAC(actor, critics, self.temperature["log_alpha"])
        self.critic_memory_size = 3 * actor.body.memory_size
        self.gradient_steps = self._reward_updates = 0
        # Each gradient step of the reward signals gets a sample of its own.
        ratio = self._settings.steps_per_update / self._settings.reward_signal_steps_per_update
        self.extra_samples = math.ceil(ratio) - 1 if rewards.are_learned else 0

    def parts(self) -> dict[str, Stateful]:
        names = "value", "q1", "q2", "target", "temperature", "actor_optimizer", "critic_optimizer"
        return {name: getattr(self, name) for name in names} | self._rewards.parts()

    def update(self, batch: Sequences, step: int) -> UpdateResult:
        settings = self._settings
        schedule, progress = settings.learning_rate_schedule, step / self._max_steps
        rate = schedules.learning_rate(schedule, settings.learning_rate, progress)
        transitions = self._transitions(batch)
        shape = len(batch.valid), self._actions.continuous
        draws = self._random.standard_normal(shape, np.float32)
        noise = move(torch.from_numpy(draws), self._device)

        outcome = self.differentiate(transitions, batch.count, noise)
        self.actor_optimizer.step(rate)
        self.critic_optimizer.step(rate)
        self._target_weights.lerp_(self._value_weights, settings.tau)
        self.gradient_steps += 1

        steps = self.gradient_steps * settings.steps_per_update
        for sample in (batch, *batch.extra) if self._rewards.are_learned else ():
            if steps >= (self._reward_updates + 1) * settings.reward_signal_steps_per_update:
                self._reward_updates += 1
                outcome.metrics.update(self._rewards.learn(self._transitions(sample)))
        outcome.metrics["Policy/Learning Rate"] = rate
        return outcome

    def differentiate(self, transitions: Transitions, count: int, noise: Tensor) -> UpdateResult:
        """Put one batch's gradients into both optimisers."""
        if self.by_hand is None:
            actor_loss, critic_loss, outcome = self.losses(transitions, count, noise)
            self.actor_optimizer.differentiate(actor_loss)
            self.critic_optimizer.differentiate(critic_loss)
            return outcome
        inputs = join(self._actor.normalizers(transitions.rows.observations))
        reward, continues = self._rewards.evaluate(transitions)
        losses = self.by_hand.differentiate(
            *(inputs[:count], inputs[count:], transitions.rows.continuous[:count]),
            *(reward, self._rewards.gamma * continues, noise, self._target_entropy),
        )
        return UpdateResult(self._metrics(losses))

    def losses(
        self, transitions: Transitions, count: int, noise: Tensor
    ) -> tuple[Tensor, Tensor, UpdateResult]:
        """For the actor with its temperatures, and for the critics, over `count` sequences."""
        rows, valid = transitions.rows, transitions.valid
        all_inputs = self._actor.normalizers(rows.observations)
        inputs = [sensor[:-count] for sensor in all_inputs]
        v_memory, *q_memories = rows.critic_memory[:count].tensor_split(3, dim=1)
        log_alpha = self.temperature["log_alpha"]
        alpha = log_alpha.detach().exp()

        features, _ = self._actor.body(inputs, rows.memory[:count])
        actions = self._actor.distribution(features, rows.mask[:-count])
        sample, entropy = self._sample(actions, noise)

        reward, continues = self._rewards.evaluate(transitions)
        next_value = self._next_value(all_inputs, v_memory, count)
        q_target = reward + self._rewards.gamma * continues * next_value
        q_losses, q_of_policy, carried = [], [], []
        for network, memory in zip((self.q1, self.q2), q_memories, strict=True):
            sensed = network.body.senses(inputs)
            q, after = network(sensed, rows.continuous[:-count], memory)
            taken = chosen_value(q, rows.discrete[:-count], self._offsets)
            q_losses.append(0.5 * value_loss(taken, q_target, valid))
            carried.append(after)
            # As in ML-Agents, the actor follows Q1 alone.
            with torch.set_grad_enabled(network is self.q1):
                q = network(sensed, sample, memory)[0] if self._actions.continuous else q.detach()
                q_of_policy.append(expected_value(q, actions.branches))

        value, after = self.value(inputs, v_memory)
        with torch.no_grad():
            bonus = entropy @ (alpha * self._entropy_weight)
            v_target = torch.minimum(*q_of_policy) + bonus[:, None]
            excess = (entropy - self._target_entropy) * self._entropy_weight
        v_loss = 0.5 * value_loss(value, v_target, valid)
        objective = policy_objective(self._actions, q_of_policy[0], entropy, alpha)
        policy_loss = -masked_mean(objective, valid)
        temperature_loss = masked_mean(excess @ log_alpha, valid)

        with torch.no_grad():
            metrics = self._metrics(Losses(policy_loss, v_loss, q_losses, value, alpha))
            bootstrap_rows = (
                torch.cat([after, *carried], dim=1) if self.critic_memory_size else None
            )
        critic_loss = q_losses[0] + q_losses[1] + v_loss
        return policy_loss + temperature_loss, critic_loss, UpdateResult(metrics, bootstrap_rows)

    def _transitions(self, batch: Sequences) -> Transitions:
        now = torch.arange(len(batch.valid), device=self._device)
        valid = batch.valid if self.critic_memory_size else None
        return Transitions(batch.rows, now, now + batch.count, valid)

    def _sample(self, actions: ActionDistribution, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Fresh continuous actions, and entropies: exact for branches, else from that sample."""
        sample, entropies = actions.mean, actions.branch_entropies()
        if self._actions.continuous:
            sample, log_density = actions.squashed_sample(noise)
            entropies.append(-log_density)
        return sample, torch.stack(entropies, dim=1)

    @torch.no_grad()
    def _next_value(self, inputs: Sequence[Tensor], memory: Tensor, count: int) -> Tensor:
        if self.critic_memory_size:  # the first step is needed too, for what it leaves in memory
            return self.target.forward(inputs, memory)[0][count:]
        return self.target.forward([sensor[count:] for sensor in inputs], memory)[0]

    def _metrics(self, losses: Losses) -> Metrics:
        policy, v_loss, q_losses, value, alpha = losses
        metrics: Metrics = {
            "Losses/Policy Loss": policy.detach(),
            "Losses/Value Loss": v_loss.detach(),
            "Losses/Q1 Loss": q_losses[0].detach(),
            "Losses/Q2 Loss": q_losses[1].detach(),
        }
        for label, mean in zip(self._rewards.labels, value.mean(dim=0), strict=True):
            metrics[f"Policy/{label} Value"] = mean
        if branches := len(self._actions.branches):
            metrics["Policy/Discrete Entropy Coeff"] = alpha[:branches].mean()
        if self._actions.continuous:
            metrics["Policy/Continuous Entropy Coeff"] = alpha[-1]
        return metrics
