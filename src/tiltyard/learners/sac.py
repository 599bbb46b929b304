"""Soft actor-critic with a value network (Haarnoja et al. 2018) and tuned temperatures."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import SACHyperparameters
from tiltyard.experience.batches import Sequences
from tiltyard.experience.columns import move
from tiltyard.experience.replay import Replay
from tiltyard.learners import health, schedules
from tiltyard.learners.adam import Adam
from tiltyard.learners.learner import Learner
from tiltyard.learners.losses import masked_mean, value_loss
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.sac_losses import (
    SACBatch,
    chosen_value,
    entropy_weights,
    expected_value,
    policy_objective,
    target_entropies,
)
from tiltyard.learners.types import Metrics, Report, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import QNetwork, ValueNetwork
from tiltyard.networks.distribution import ActionDistribution

_CRITIC_MEMORY = "critic memory"  # in a report, beside the metrics
_SKILLED_TEMPERATURE = 0.01


class SAC(Learner):
    """With memory, the value network and both Q networks each keep a state for every agent.

    Training on a sequence leaves those states at the start of the next, ready for when it is drawn.
    """

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        assert isinstance(settings.hyperparameters, SACHyperparameters)
        self.hyperparameters = given = settings.hyperparameters
        self._actions = actions = actor.spec.actions
        device = resources.device

        shape = actor.spec, settings.network_settings, len(self.rewards)
        self.value = ValueNetwork(*shape).to(device)
        self.q1, self.q2 = QNetwork(*shape).to(device), QNetwork(*shape).to(device)
        self.target = copy.deepcopy(self.value).requires_grad_(False)
        self._target_entropy = torch.tensor(target_entropies(actions), device=device)
        self._entropy_weight = torch.tensor(entropy_weights(actions), device=device)
        start = torch.full_like(self._target_entropy, given.init_entcoef).clamp(min=1e-30).log()
        self._offsets = torch.tensor([span.start for span in actions.spans], device=device)
        self.temperature = nn.ParameterDict({"log_alpha": nn.Parameter(start)})

        self.actor_optimizer = Adam({"actor": actor, "temperature": self.temperature})
        self.critic_optimizer = Adam({"value": self.value, "q1": self.q1, "q2": self.q2})
        # Both value networks as vectors, so that the target follows in one operation.
        self._target_weights = nn.utils.parameters_to_vector(self.target.parameters())
        nn.utils.vector_to_parameters(self._target_weights, self.target.parameters())
        self._value_weights = self.critic_optimizer.weights[: len(self._target_weights)]
        self.differentiate = self.recorded(self._differentiate)
        self._step = self.captured(self._gradient_step)

        self.buffer = replay = self.new_replay(Replay, given, 3 * actor.body.memory_size)
        self._reward_updates = 0
        if self.rewards.are_learned:  # each of their gradient steps gets a sample of its own
            ratio = given.steps_per_update / given.reward_signal_steps_per_update
            replay.extra_samples = math.ceil(ratio) - 1

    def own_parts(self) -> dict[str, Stateful]:
        names = "value", "q1", "q2", "target", "temperature", "actor_optimizer", "critic_optimizer"
        return {name: getattr(self, name) for name in names}

    def start_fine_tuning(self, *, has_new_critic: bool) -> None:
        super().start_fine_tuning(has_new_critic=has_new_critic)
        if has_new_critic:  # init_entcoef is meant for a random policy, and would make one
            self.temperature["log_alpha"].detach().clamp_(max=math.log(_SKILLED_TEMPERATURE))

    def learn(self, batch: Sequences, step: int) -> UpdateResult:
        given, progress = self.hyperparameters, self.progress(step)
        rate = schedules.learning_rate(given.learning_rate_schedule, given.learning_rate, progress)
        report = self._step(prepared := self.prepare(batch), rate, self.in_critic_warmup(step))
        self.gradient_steps += 1

        memory = report.pop(_CRITIC_MEMORY, None)
        metrics: Metrics = {**report, "Policy/Learning Rate": rate}
        if self.is_measuring_due():
            metrics |= self._health(prepared)
        steps = self.gradient_steps * given.steps_per_update
        for sample in (batch, *batch.extra) if self.rewards.are_learned else ():
            if steps >= (self._reward_updates + 1) * given.reward_signal_steps_per_update:
                self._reward_updates += 1
                metrics |= self.rewards.learn(Transitions.of(sample))
        return UpdateResult(metrics, memory)

    def prepare(self, batch: Sequences) -> SACBatch:
        rows, count, transitions = batch.rows, batch.count, Transitions.of(batch)
        shape = len(batch.valid), self._actions.continuous
        noise = torch.from_numpy(self.resources.random.standard_normal(shape, np.float32))
        reward, continues = self.rewards.evaluate(transitions)
        return SACBatch(
            self.actor.normalizers(rows.observations),
            *(rows.mask[:-count], rows.continuous[:-count], rows.discrete[:-count]),
            *(reward, self.rewards.gamma * continues, move(noise, reward.device)),
            *(rows.memory[:count], rows.critic_memory[:count], transitions.valid),
        )

    def _differentiate(self, batch: SACBatch) -> Report:
        """Put the gradients into both optimisers."""
        valid, count = batch.valid, len(batch.memory)
        inputs = [sensor[:-count] for sensor in batch.inputs]
        v_memory, *q_memories = batch.critic_memory.tensor_split(3, dim=1)
        log_alpha = self.temperature["log_alpha"]
        alpha = log_alpha.detach().exp()

        actions, _ = self.actor.distribution(inputs, batch.mask, batch.memory)
        sample, entropy = self._sample(actions, batch.noise)

        q_target = batch.reward + batch.discount * self._next_value(batch.inputs, v_memory, count)
        q_losses, q_of_policy, carried = [], [], []
        by_signal = len(q_target), len(self.rewards), -1
        for network, memory in zip((self.q1, self.q2), q_memories, strict=True):
            encoded = network.body.senses(inputs)
            q, after = network(encoded, batch.continuous, memory)
            taken = chosen_value(q.view(by_signal), batch.discrete, self._offsets)
            q_losses.append(0.5 * value_loss(taken, q_target, valid))
            carried.append(after)
            # As in ML-Agents, the actor follows Q1 alone.
            with torch.set_grad_enabled(network is self.q1):
                q = network(encoded, sample, memory)[0] if self._actions.continuous else q.detach()
                q_of_policy.append(expected_value(q.view(by_signal), actions.branches))

        value, after = self.value(inputs, v_memory)
        with torch.no_grad():
            bonus = entropy @ (alpha * self._entropy_weight)
            v_target = torch.minimum(*q_of_policy) + bonus[:, None]
            excess = (entropy - self._target_entropy) * self._entropy_weight
        v_loss = 0.5 * value_loss(value, v_target, valid)
        objective = policy_objective(self._actions, q_of_policy[0], entropy, alpha)
        policy_loss = -masked_mean(objective, valid)
        temperature_loss = masked_mean(excess @ log_alpha, valid)
        self.actor_optimizer.differentiate(policy_loss + temperature_loss)
        self.critic_optimizer.differentiate(q_losses[0] + q_losses[1] + v_loss)

        report = {"Losses/Policy Loss": policy_loss, "Losses/Value Loss": v_loss}
        report |= {"Losses/Q1 Loss": q_losses[0], "Losses/Q2 Loss": q_losses[1]}
        for column, label in enumerate(self.rewards.labels):
            report[f"Policy/{label} Value"] = value[:, column].mean()
        if branches := len(self._actions.branches):
            report["Policy/Discrete Entropy Coeff"] = alpha[:branches].mean()
        if self._actions.continuous:
            report["Policy/Continuous Entropy Coeff"] = alpha[-1]
        if self.actor.body.memory:
            report[_CRITIC_MEMORY] = torch.cat([after, *carried], dim=1)
        return {tag: value.detach() for tag, value in report.items()}

    def _gradient_step(self, batch: SACBatch, rate: float, in_critic_warmup: bool) -> Report:
        report = self.differentiate(batch)
        self.actor_optimizer.step(0.0 if in_critic_warmup else rate)
        self.critic_optimizer.step(rate)
        self._target_weights.lerp_(self._value_weights, self.hyperparameters.tau)
        return report

    @torch.no_grad()
    def _health(self, batch: SACBatch) -> Metrics:
        count, (v_memory, memory, _) = len(batch.memory), batch.critic_memory.tensor_split(3, dim=1)
        target = batch.reward + batch.discount * self._next_value(batch.inputs, v_memory, count)
        encoded = self.q1.body.senses([sensor[:-count] for sensor in batch.inputs])
        q = self.q1(encoded, batch.continuous, memory)[0].view(len(target), len(self.rewards), -1)
        taken = chosen_value(q, batch.discrete, self._offsets)
        real = 1.0 if batch.valid is None else batch.valid[:, None]
        return {
            health.EXPLAINED_VARIANCE: health.explained_variance(taken * real, target * real),
            health.GRADIENT_NORM: self.actor_optimizer.gradient.norm(),
        }

    def _sample(self, actions: ActionDistribution, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Fresh continuous actions, and entropies: exact for branches, else from that sample."""
        sample, entropies = actions.mean, actions.branch_entropies()
        if self._actions.continuous:
            sample, log_density = actions.squashed_sample(noise)
            entropies.append(-log_density)
        return sample, torch.stack(entropies, dim=1)

    @torch.no_grad()
    def _next_value(self, inputs: Sequence[Tensor], memory: Tensor, count: int) -> Tensor:
        skipped = 0 if self.actor.body.memory else count  # memory needs the first step too
        value: Tensor = self.target([sensor[skipped:] for sensor in inputs], memory)[0]
        return value[count - skipped :]
