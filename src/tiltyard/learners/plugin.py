"""A learner written by someone else, behind a narrow interface that can stay as it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.batches import Rollout
from tiltyard.learners.adam import Adam
from tiltyard.learners.learner import Stateful, UpdateResult
from tiltyard.learners.rewards.signals import Rewards, Transitions
from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import ValueNetwork
from tiltyard.networks.distribution import ActionDistribution


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Steps, one agent's segment after another's, each in order of time."""

    observations: list[Tensor]  # [steps, *shape] for each sensor, normalised
    next_observations: list[Tensor]  # an episode's true last one, where it ended
    action_mask: Tensor  # [steps, choices] bool: True where allowed
    continuous: Tensor  # [steps, continuous] as sampled, before clipping and scaling
    discrete: Tensor  # [steps, branches] int64
    acted_log_prob: Tensor  # [steps] of the whole action, when it was taken
    reward: Tensor  # [steps] own plus group reward, times the extrinsic strength
    terminated: Tensor  # [steps] bool: the episode really finished, rather than timed out
    is_last: Tensor  # [steps] bool: the segment ends here

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, steps: Tensor | slice) -> Self:
        def pick(column: Any) -> Any:
            return [each[steps] for each in column] if isinstance(column, list) else column[steps]

        return replace(self, **{each.name: pick(getattr(self, each.name)) for each in fields(self)})


class Optimizer(Protocol):
    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """Take one gradient step."""


class Toolkit:
    """What it makes is checkpointed, and is rolled back after an update that is not finite."""

    def __init__(
        self, actor: Actor, settings: BehaviorSettings, random: np.random.Generator
    ) -> None:
        assert settings.reward_signals.extrinsic
        self.policy: nn.Module = actor  # what plays and is exported
        self.hyperparameters: Mapping[str, Any] = settings.hyperparameters.model_dump()
        self.gamma = settings.reward_signals.extrinsic.gamma
        self.random = random
        self._actor, self._settings = actor, settings
        self._parts: dict[str, Stateful] = {}

    def evaluate(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The policy's log-probability of each step's whole action, and its entropy: [steps]."""
        features, _ = self._actor.body(batch.observations, batch.reward.new_empty(len(batch), 0))
        actions = self._actor.distribution(features, batch.action_mask)
        return actions.log_prob(batch.continuous, batch.discrete).sum(dim=1), actions.entropy()

    def network(self, name: str, outputs: int) -> nn.Module:
        """A network of the policy's shape, from a batch's observations to [steps, outputs]."""
        network = _Plain(ValueNetwork(self._actor.spec, self._settings.network_settings, outputs))
        self._parts[f"{name}_network"] = network.to(next(self._actor.parameters()).device)
        return network

    def optimizer(self, name: str, *modules: nn.Module) -> Optimizer:
        """Adam. No module may be given to two optimizers."""
        optimizer = Adam({str(index): module for index, module in enumerate(modules)})
        self._parts[f"{name}_optimizer"] = optimizer
        return optimizer


class _Plain(nn.Module):
    def __init__(self, network: ValueNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, observations: Sequence[Tensor]) -> Tensor:
        return self.network.forward(observations, torch.empty(0))[0]


class PluginLearner:
    critic_memory_size = 0

    def __init__(
        self,
        plugin: Callable[[Toolkit], Any],
        actor: Actor,
        rewards: Rewards,
        settings: BehaviorSettings,
        random: np.random.Generator,
    ) -> None:
        self._actor, self._rewards, self._max_steps = actor, rewards, max(settings.max_steps, 1)
        self._toolkit = Toolkit(actor, settings, random)
        self._plugin = plugin(self._toolkit)
        self.gradient_steps = 0  # at the least

    def parts(self) -> dict[str, Stateful]:
        return dict(self._toolkit._parts)

    def update(self, batch: Rollout, step: int) -> UpdateResult:
        metrics = self._plugin.update(self._flattened(batch), min(step / self._max_steps, 1.0))
        self.gradient_steps += 1
        return UpdateResult(
            {tag: torch.as_tensor(value).detach() for tag, value in metrics.items()}
        )

    def _flattened(self, rollout: Rollout) -> Batch:
        count, then, acted = rollout.steps, rollout.successor, rollout.rows[: rollout.steps]
        now = torch.arange(count, device=then.device)
        # A plug-in may call `view` on an image, which fails with its channels last.
        inputs = [each.contiguous() for each in self._actor.normalizers(rollout.rows.observations)]
        acting = ActionDistribution.from_packed(self._actor.spec.actions, acted.distribution)
        return Batch(
            observations=[sensor[:count] for sensor in inputs],
            next_observations=[sensor[then] for sensor in inputs],
            action_mask=acted.mask,
            continuous=acted.continuous,
            discrete=acted.discrete,
            acted_log_prob=acting.log_prob(acted.continuous, acted.discrete).sum(dim=1),
            reward=self._rewards.evaluate(Transitions(rollout.rows, now, then))[0][:, 0],
            terminated=rollout.rows.terminated[then],
            is_last=torch.isin(
                now, torch.as_tensor(rollout.lengths.cumsum() - 1, device=now.device)
            ),
        )
