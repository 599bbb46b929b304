"""`auto`'s learner for slow games: soft actor-critic, with distributional critics."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from tiltyard.config.sections.auto import AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.batches import Rows, Sequences
from tiltyard.experience.columns import move
from tiltyard.experience.demonstrations import Demonstrations
from tiltyard.experience.expert_replay import ExpertReplay
from tiltyard.experience.messages import PlayedSteps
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
from tiltyard.learners.auto.bonus import rarity
from tiltyard.learners.auto.meters import ReturnSize
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.planner import Planner
from tiltyard.learners.auto.rules import Plan
from tiltyard.learners.learner import Learner
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Report, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.ops.primitive import torch_ops

_LEAST_SCALE = 1e-30  # of rewards, for a game that has paid nothing yet
_COST_CUT = 0.9  # the share of the game's rewards that is left out while exploring
_CLONING_INTERVAL = 250  # updates, since cloning makes whole passes over its demonstrations


class Temperatures:
    """The weights of continuous and of discrete entropy, which hold each near a target."""

    def __init__(self, device: torch.device) -> None:
        self.values = torch.full([2], 0.01, device=device)

    def update(self, excess: Tensor) -> None:
        """`excess` is how far each entropy is above its target."""
        self.values.mul_(excess.clamp(-1, 1).mul_(-0.01).exp_()).clamp_(1e-6, 1.0)

    def state_dict(self) -> dict[str, Any]:
        return {"values": tuple(self.values.tolist())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.values.copy_(torch.tensor(state["values"]))


class _Sample(NamedTuple):
    """Steps, each with the few that follow it. Observations are as the game sent them."""

    first: States
    continuous: Tensor  # [rows, continuous] the first step's actions
    discrete: Tensor  # [rows, branches]
    reward: Tensor  # [steps, rows] on the critics' scale
    continues: Tensor  # [steps, rows]
    valid: Tensor  # [steps, rows]
    last: States


class _Step(NamedTuple):
    """What one gradient step does."""

    gamma: float
    rate: float
    continuous_entropy: float
    discrete_entropy: float
    with_actor: bool
    in_critic_warmup: bool
    measures: bool


class OffPolicy(Learner):
    """Each update improves the critics, and every second one the actor.

    The critics predict the sum of all reward signals, with the first signal's discount.
    """

    buffer: NStepReplay

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        self.hyperparameters = given = cast(AutoHyperparameters, settings.hyperparameters)
        self.networks = ActorCritic(actor, settings, self.recorded)
        self.temperatures, self.returns = Temperatures(actor.device), ReturnSize()
        self.novelty = Novelty(given.exploration, given.noise_kept(actor.spec.actions.continuous))
        self.planner = Planner(self, self.novelty)
        self._plan = self.planner.plan(0)
        # The greatest mean reward that learned signals have paid.
        self._learned_size = torch.zeros((), device=actor.device)
        self.buffer = self.new_replay(NStepReplay, given)
        self._expert: ExpertReplay | None = None
        self._expert_scale = 0.0
        if self.cloning and self.cloning.learning_rate(0):
            self._replay_expert(self.cloning.demonstrations)
        self._step = self.captured(self._gradient_step)

    @property
    def lacks_rewards(self) -> bool:
        return self.novelty.has_seen_little

    def own_parts(self) -> dict[str, Stateful]:
        networks = "critics", "targets", "actor_optimizer", "critic_optimizer"
        parts: dict[str, Stateful] = {name: getattr(self.networks, name) for name in networks}
        parts |= {"temperatures": self.temperatures, "returns": self.returns}
        return parts | self.planner.parts()

    def start_fine_tuning(self, *, has_new_critic: bool) -> None:
        super().start_fine_tuning(has_new_critic=has_new_critic)
        self.novelty.end()

    def on_steps(self, played: PlayedSteps) -> None:
        if self.gradient_steps:  # the first batch starts the actor's normalisers
            super().on_steps(played)
        self.planner.on_steps(played)
        if not self.gradient_steps:
            self._plan = self.planner.plan(0)
        self.returns.on_steps(played, self._plan.discount)
        self.buffer.length = self._plan.return_steps

    def update(self, batch: Sequences, step: int) -> UpdateResult:
        is_cloning_due = self.gradient_steps % _CLONING_INTERVAL == 0
        return super().update(batch, step) if is_cloning_due else self.learn(batch, step)

    def learn(self, batch: Sequences, step: int) -> UpdateResult:
        self._plan = plan = self.planner.plan(step)
        rate, count, rows = (
            self.hyperparameters.learning_rate * plan.rate_share,
            batch.count,
            batch.rows,
        )
        self.actor.normalizers.start_from(rows.observations)
        is_imitating = self.cloning and self.cloning.learning_rate(step)
        of_expert = self._expert.mix_into(batch) if self._expert and is_imitating else 0
        reward, continues, scale = self._rewards(batch, transitions := Transitions.of(batch), plan)
        last, first = (self._states(rows, part) for part in (slice(-count, None), slice(count)))
        reward, continues, valid = (x.view(-1, count) for x in (reward, continues, batch.valid))
        acted = rows.continuous[:count], rows.discrete[:count]
        sample = _Sample(first, *acted, reward, continues, valid, last)

        self.gradient_steps += 1
        with_actor = self.gradient_steps % 2 == 0
        measures = with_actor and self.is_measuring_due()
        entropies = plan.continuous_entropy, plan.discrete_entropy
        modes = with_actor, self.in_critic_warmup(step), measures
        metrics: Metrics = {**self._step(sample, _Step(plan.discount, rate, *entropies, *modes))}
        if with_actor:
            metrics[f"Policy/{self.rewards.labels[0]} Value"] = metrics.pop(VALUE) * scale
            metrics |= {"Policy/Learning Rate": rate, "Policy/Discount": plan.discount}
        if self.rewards.are_learned:
            now = transitions.now[of_expert:count]
            metrics |= self.rewards.learn(Transitions(rows, now, now + count))
        return UpdateResult(metrics)

    def _replay_expert(self, demonstrations: Demonstrations) -> None:
        """Not if it was recorded before the game had rewards: it would say that nothing pays."""
        if demonstrations.rewards.any():
            self._expert = ExpertReplay(demonstrations, self.resources.random)
            self._expert_scale = 2 * self._expert.return_size(self._plan.discount) / bins.LIMIT
            self.novelty.end()

    def _gradient_step(self, sample: _Sample, plan: _Step) -> Report:
        networks, actions = self.networks, self.actor.spec.actions
        first, last = (
            each._replace(inputs=self.actor.normalizers.compute(torch_ops, each.inputs))
            for each in (sample.first, sample.last)
        )
        paid = bins.n_step_returns(sample.reward, sample.continues, sample.valid, gamma=plan.gamma)
        heads = bins.chosen_heads(sample.discrete, actions.branches)
        critic = CriticBatch(first.inputs, sample.continuous, heads, networks.target(last, *paid))
        report = networks.improve_critics(critic, plan.rate)
        if not plan.with_actor:
            return report

        actor = ActorBatch(first, self.temperatures.values)
        report |= networks.improve_actor(actor, 0.0 if plan.in_critic_warmup else plan.rate)
        entropies = report.pop(ENTROPIES)
        if not plan.in_critic_warmup:
            self.temperatures.update(self._excess(entropies, first.mask, plan))
        kinds = {"Continuous": actions.continuous, "Discrete": actions.branches}
        for (kind, is_used), weight in zip(kinds.items(), self.temperatures.values, strict=True):
            if is_used:
                report[f"Policy/{kind} Entropy Coeff"] = weight.clone()
        return report | networks.health(critic) if plan.measures else report

    @torch.no_grad()
    def _rewards(
        self, batch: Sequences, transitions: Transitions, plan: Plan
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """Each step's reward on the critics' scale, whether its episode goes on, and that scale."""
        rewards, continues = self.rewards.evaluate(transitions)
        extrinsic = self.settings.reward_signals.extrinsic
        scale: Tensor | float = _LEAST_SCALE
        size = max(self.returns.scale(bins.LIMIT), self._expert_scale)
        scale += size * (extrinsic.strength if extrinsic else 0)
        if self.rewards.are_learned:
            learned = rewards[:, bool(extrinsic) :].abs().sum(dim=1).mean()
            self._learned_size.clamp_(min=learned.nan_to_num(0, 0))  # a rollback does not reach it
            scale = scale + self._learned_size / max(1 - plan.discount, 1e-3) / bins.LIMIT
        reward = rewards.sum(dim=1) / scale
        if plan.exploration:  # a lasting novelty of one deviation is worth 1 to the critics
            # Until a prize sets their scale, the costs of steps would fill the critics' range.
            reward *= 1 - _COST_CUT * min(plan.exploration, 1)
            bonus = rarity(self.actor.normalizers, batch.rows.observations)[batch.count :]
            reward += plan.exploration * (1 - plan.discount) * bonus
        return reward, continues[:, 0], scale

    def _states(self, rows: Rows, part: slice) -> States:
        random, mask = self.resources.random, rows.mask[part]
        noise = random.standard_normal((len(mask), self.actor.spec.actions.continuous), np.float32)
        gumbel = random.gumbel(size=mask.shape).astype(np.float32)
        noises = (move(torch.from_numpy(each), mask.device) for each in (noise, gumbel))
        return States([sensor[part] for sensor in rows.observations], mask, *noises)

    def _excess(self, entropies: Tensor, mask: Tensor, plan: _Step) -> Tensor:
        """For each continuous value, and as a share of the most that the branches could have."""
        actions, excess = self.actor.spec.actions, torch.zeros_like(entropies)
        if actions.continuous:
            excess[0] = entropies[0] / actions.continuous - plan.continuous_entropy
        if actions.branches:
            allowed = [each.sum(dim=1) for each in mask.split_with_sizes(actions.branches, dim=1)]
            most = torch.stack(allowed).clamp(min=1).log().sum(dim=0).mean()
            excess[1] = (3 * (entropies[1] / most - plan.discrete_entropy)).where(most > 0, 0.0)
        return excess
