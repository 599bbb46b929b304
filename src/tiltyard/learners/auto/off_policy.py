"""`auto`'s learner for slow games: soft actor-critic, with distributional critics."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.config.sections.auto import GAMMA, AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Steps
from tiltyard.experience.batches import Rows, Sequences
from tiltyard.experience.columns import Index, move
from tiltyard.experience.n_step import NStepReplay
from tiltyard.learners.auto import distributional as bins
from tiltyard.learners.auto.actor_critic import (
    ENTROPIES,
    VALUE,
    ActorBatch,
    ActorCritic,
    CriticBatch,
    States,
)
from tiltyard.learners.auto.meters import EpisodeLength, ReturnSize, discount
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.state import PlainState
from tiltyard.learners.learner import Learner
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.ops.primitive import torch_ops

_LONGEST_HORIZON = 100  # steps, for the discount
_CLONING_INTERVAL = 250  # updates, since cloning makes whole passes over its demonstrations


class Temperatures(PlainState):
    """The weights of continuous and of discrete entropy, which hold each near a target."""

    saved = ("values",)

    def __init__(self) -> None:
        self.values = 0.01, 0.01

    def follow(self, excess: Sequence[float]) -> None:
        """`excess` is how far each entropy is above its target."""
        changes = (math.exp(-0.01 * min(max(each, -1), 1)) for each in excess)
        first, second = (
            min(max(x * y, 1e-6), 1.0) for x, y in zip(self.values, changes, strict=True)
        )
        self.values = first, second


class OffPolicy(Learner):
    """Each update improves the critics, and every second one the actor.

    The critics predict the sum of all reward signals, with the first signal's discount.
    """

    buffer: NStepReplay

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        self._own = own = cast(AutoHyperparameters, settings.hyperparameters)
        self.networks, self.temperatures = ActorCritic(actor, settings), Temperatures()
        self.length, self.returns = EpisodeLength(), ReturnSize()
        self.novelty = Novelty(actor.normalizers, own.exploration)
        self._gamma = next(iter(settings.reward_signals.enabled().values())).gamma
        self._learned_size = 0.0  # the greatest mean reward that learned signals have paid
        self.buffer = self.new_replay(NStepReplay, own)
        self.buffer.length = own.return_steps

    def own_parts(self) -> dict[str, Stateful]:
        networks = "critics", "targets", "actor_optimizer", "critic_optimizer"
        parts = {name: getattr(self.networks, name) for name in networks}
        names = "temperatures", "length", "returns", "novelty"
        return parts | {name: getattr(self, name) for name in names}

    def protect_skill(self, *, has_new_critic: bool) -> None:
        super().protect_skill(has_new_critic=has_new_critic)
        self.novelty.end()

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        if self.gradient_steps:  # the first batch starts the actor's normalisers
            self.actor.normalizers.observe(observations)
        self.rewards.observe(observations)

    def follow(self, steps: Steps, slots: Index, acted: NDArray[np.bool_]) -> None:
        self.length.follow(steps, slots, acted)
        self.returns.follow(steps, slots, acted, self._gamma)
        self.novelty.follow(steps, acted)

    def update(self, batch: Sequences, step: int) -> UpdateResult:
        is_cloning_due = self.gradient_steps % _CLONING_INTERVAL == 0
        return super().update(batch, step) if is_cloning_due else self.learn(batch, step)

    def learn(self, batch: Sequences, step: int) -> UpdateResult:
        late, count, rows = self.resources.refinement(step), batch.count, batch.rows
        rate = self._own.learning_rate * (1 - 0.7 * late)
        self.actor.normalizers.start_from(rows.observations)
        if self.settings.is_open(*GAMMA):
            self._gamma = discount(self.length.typical, _LONGEST_HORIZON)
        transitions = Transitions.of(batch)
        earned, weight, scale = self._returns(batch, transitions)
        target = self.networks.target(self._states(rows, slice(-count, None)), earned, weight)

        states = self._states(rows, slice(count))
        heads = bins.chosen_heads(rows.discrete[:count], self.actor.spec.actions.branches)
        critic = CriticBatch(states.inputs, rows.continuous[:count], heads, target)
        metrics: Metrics = {**self.networks.improve_critics(critic, rate)}
        self.gradient_steps += 1
        if self.gradient_steps % 2 == 0:
            moves, actor = not self.is_settling(step), ActorBatch(states, self.temperatures.values)
            report = self.networks.improve_actor(actor, rate * moves)
            if moves:
                self.temperatures.follow(self._excess(report[ENTROPIES], states.mask, late))
            metrics |= self._metrics(report[VALUE] * scale, rate)
            if self.is_measuring_due():
                metrics |= self.networks.health(critic)
        if self.rewards.are_learned:
            first = transitions.now[:count]
            metrics |= self.rewards.learn(Transitions(rows, first, first + count))
        return UpdateResult(metrics)

    @torch.no_grad()
    def _returns(self, batch: Sequences, transitions: Transitions) -> tuple[Tensor, Tensor, float]:
        """What each sample earned on the critics' scale, its last state's weight, and the scale."""
        rewards, continues = self.rewards.evaluate(transitions)
        extrinsic = self.settings.reward_signals.extrinsic
        scale = self.returns.scale(bins.LIMIT) * (extrinsic.strength if extrinsic else 0)
        if self.rewards.are_learned:
            learned = float(rewards[:, bool(extrinsic) :].abs().sum(dim=1).mean())
            self._learned_size = max(self._learned_size, learned)
            scale += self._learned_size / max(1 - self._gamma, 1e-3) / bins.LIMIT
        reward = rewards.sum(dim=1) / (scale or 1.0)
        if self.novelty.weight:  # a lasting novelty of one deviation is worth 1 to the critics
            bonus = self.novelty.bonus(batch.rows.observations)[batch.count :]
            reward += self.novelty.weight * (1 - self._gamma) * bonus
        by_time = (x.view(-1, batch.count) for x in (reward, continues[:, 0], batch.valid))
        return *bins.n_step_returns(*by_time, gamma=self._gamma), scale

    def _states(self, rows: Rows, part: slice) -> States:
        random, mask = self.resources.random, rows.mask[part]
        noise = random.standard_normal((len(mask), self.actor.spec.actions.continuous), np.float32)
        gumbel = random.gumbel(size=mask.shape).astype(np.float32)
        inputs = self.actor.normalizers.compute(torch_ops, [x[part] for x in rows.observations])
        return States(
            inputs, mask, *(move(torch.from_numpy(x), mask.device) for x in (noise, gumbel))
        )

    def _excess(self, entropies: Tensor, mask: Tensor, late: float) -> list[float]:
        """For each continuous value, and as a share of the most that the branches could have."""
        actions, (continuous, discrete) = self.actor.spec.actions, entropies.tolist()
        excess = [0.0, 0.0]
        if actions.continuous:
            excess[0] = continuous / actions.continuous + 0.5 + late
        if actions.branches:
            allowed = mask.split_with_sizes(actions.branches, dim=1)
            most = sum(float(each.sum(dim=1).clamp(min=1).log().mean()) for each in allowed)
            excess[1] = 3 * (discrete / most - 0.4 * (1 - 0.9 * late)) if most else 0.0
        return excess

    def _metrics(self, value: Tensor, rate: float) -> Metrics:
        actions, label = self.actor.spec.actions, self.rewards.labels[0]
        metrics: Metrics = {f"Policy/{label} Value": value, "Policy/Learning Rate": rate}
        kinds = {"Continuous": actions.continuous, "Discrete": actions.branches}
        for (kind, is_used), weight in zip(kinds.items(), self.temperatures.values, strict=True):
            if is_used:
                metrics[f"Policy/{kind} Entropy Coeff"] = weight
        return metrics | {"Policy/Discount": self._gamma}
