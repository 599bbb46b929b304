"""A learner written by someone else, behind a narrow interface that can stay as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.trainer_types import trainer_plugin
from tiltyard.experience.batches import Rollout
from tiltyard.experience.rollouts import Rollouts
from tiltyard.learners.adam import Adam
from tiltyard.learners.learner import Learner
from tiltyard.learners.losses import acted_log_prob
from tiltyard.learners.types import Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import ValueNetwork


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
        actions, _ = self._actor.distribution(batch.observations, batch.action_mask, torch.empty(0))
        return actions.log_prob(batch.continuous, batch.discrete).sum(dim=1), actions.entropy()

    def network(self, name: str, outputs: int) -> nn.Module:
        """A network of the policy's shape, from a batch's observations to [steps, outputs]."""
        network = _Plain(ValueNetwork(self._actor.spec, self._settings.network_settings, outputs))
        self._parts[f"{name}_network"] = network.to(self._actor.device)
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
        values: Tensor = self.network(observations, torch.empty(0))[0]
        return values


class PluginLearner(Learner):
    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources)
        self._toolkit = Toolkit(actor, settings, resources.random)
        self._plugin = trainer_plugin(settings.trainer_type)(self._toolkit)
        self.buffer = self.new_rollouts(Rollouts, settings.hyperparameters.buffer_size)

    def own_parts(self) -> dict[str, Stateful]:
        return dict(self._toolkit._parts)

    def learn(self, batch: Rollout, step: int) -> UpdateResult:
        metrics = self._plugin.update(self._flattened(batch), self.progress(step))
        self.gradient_steps += 1  # at the least
        return UpdateResult({tag: torch.as_tensor(x).detach() for tag, x in metrics.items()})

    def _flattened(self, rollout: Rollout) -> Batch:
        count, then, acted = rollout.steps, rollout.successor, rollout.rows[: rollout.steps]
        # A plug-in may call `view` on an image, which fails with its channels last.
        inputs = [each.contiguous() for each in self.actor.normalizers(rollout.rows.observations)]
        return Batch(
            observations=[sensor[:count] for sensor in inputs],
            next_observations=[sensor[then] for sensor in inputs],
            action_mask=acted.mask,
            continuous=acted.continuous,
            discrete=acted.discrete,
            acted_log_prob=acted_log_prob(self.actor.spec.actions, acted).sum(dim=1),
            reward=self.rewards.of_rollout(rollout)[0][:, 0],
            terminated=rollout.rows.terminated[then],
            is_last=rollout.is_last,
        )
