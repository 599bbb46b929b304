"""The critics of on-policy learners: a separate one, a shared one, and MA-POCA's.

They see rollouts whose observations are already normalised.
"""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import move
from tiltyard.learners.health import EXPLAINED_VARIANCE, explained_variance
from tiltyard.learners.losses import clipped_value_loss, generalized_advantages, value_loss
from tiltyard.learners.minibatches import Minibatch, cut_sequences
from tiltyard.learners.types import Metrics, Report
from tiltyard.networks.actor import Actor
from tiltyard.networks.body import Body
from tiltyard.networks.critics import GroupNetwork, ValueNetwork
from tiltyard.networks.distribution import flat_actions
from tiltyard.networks.layers import value_heads
from tiltyard.networks.memory import Memory
from tiltyard.networks.ops.primitive import torch_ops
from tiltyard.specs import ActionSpec

VALUE_LOSS = "Losses/Value Loss"
BASELINE_LOSS = "Losses/Baseline Loss"
_LOSS_WEIGHTS = {VALUE_LOSS: 0.5, BASELINE_LOSS: 0.25}
# These bound the memory that a pass over a whole rollout takes.
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 512, 1 << 19


class Estimates(NamedTuple):
    """A critic's view before the update, with one row for each step and each bootstrap row."""

    value: Tensor  # [rows, signals]
    baseline: Tensor  # [rows, signals] what advantages are measured from
    memory: Tensor  # [rows, size] before the row, if it starts a sequence or is a bootstrap row

    def metrics(self, labels: list[str], returns: Tensor) -> Metrics:
        """For the reward signals with those `labels`, whose heads come first."""
        steps, signals = len(returns), len(labels)
        kinds = {"Value": self.value}
        if self.baseline is not self.value:
            kinds["Baseline"] = self.baseline
        metrics: Metrics = {
            f"Policy/{label} {kind} Estimate": values[:steps, column].mean()
            for column, label in enumerate(labels)
            for kind, values in kinds.items()
        }
        fit = explained_variance(self.value[:steps, :signals], returns[:, :signals])
        return metrics | {EXPLAINED_VARIANCE: fit}

    def carried_memory(self, steps: int) -> Tensor | None:
        """That of the bootstrap rows, if the critic has any."""
        return self.memory[steps:] if self.memory.shape[1] else None


class Members(NamedTuple):
    """Each row's group, with its own agent first."""

    inputs: list[Tensor]  # [rows * members, ...] for each sensor
    continuous: Tensor  # [rows * members, continuous]
    discrete: Tensor  # [rows * members, branches]
    absent: Tensor  # [rows, members] 1.0 for padding


class GroupBatch(NamedTuple):
    members: Members
    old_baseline: Tensor  # [steps, signals]
    clip: float


class CriticBatch(NamedTuple):
    memory: Tensor  # [sequences, size]
    returns: Tensor  # [steps, signals]
    valid: Tensor | None  # [steps] 0.0 for padding
    group: GroupBatch | None = None


class Critic(ABC):
    network: nn.Module
    memory_size = 0

    @abstractmethod
    def estimate(self, rollout: Rollout, actor_features: Tensor | None = None) -> Estimates:
        """`actor_features` save a critic that shares them from working them out again."""

    @abstractmethod
    def losses(self, batch: CriticBatch, inputs: list[Tensor], features: Tensor) -> Report:
        """`inputs` are the minibatch's observations, and `features` what the actor made of them."""

    def batch(
        self, rollout: Rollout, at: Minibatch, before: Estimates, returns: Tensor, clip: float
    ) -> CriticBatch:
        """One minibatch's part of the rollout, of the estimates and of the returns."""
        memory = before.memory.index_select(0, at.starts)
        return CriticBatch(memory, returns.index_select(0, at.steps), at.valid)


def build_critic(actor: Actor, settings: BehaviorSettings, signals: int) -> Critic:
    shape, own = (actor.spec, settings.network_settings, signals), settings.hyperparameters
    critic: Critic
    if own.uses_groups:
        critic = GroupCritic(GroupNetwork(*shape), actor.spec.actions)
    elif own.shares_critic or settings.network_settings.has_min_gru:  # values teach it what to keep
        critic = SharedCritic(actor.body, signals)
    else:
        critic = SeparateCritic(ValueNetwork(*shape))
    critic.network.to(actor.device)
    return critic


class SeparateCritic(Critic):
    network: ValueNetwork

    def __init__(self, network: ValueNetwork) -> None:
        self.network = network
        self.memory_size = network.body.memory_size

    def estimate(self, rollout: Rollout, actor_features: Tensor | None = None) -> Estimates:
        body, memory = self.network.body, rollout.rows.critic_memory
        if body.memory is None:  # so the features, which are far larger, need not be kept
            value = in_chunks(rollout, lambda at: self.network(rollout.observed(at), memory)[0])
            return Estimates(value, value, memory)
        features = in_chunks(
            rollout, lambda at: body.trunk(torch_ops, body.senses(rollout.observed(at)))
        )
        features, memory = _carry_memory(body.memory, features, rollout)
        value = self.network.heads(features)
        return Estimates(value, value, memory)

    def losses(self, batch: CriticBatch, inputs: list[Tensor], features: Tensor) -> Report:
        value, _ = self.network(inputs, batch.memory)
        return {VALUE_LOSS: value_loss(value, batch.returns, batch.valid)}


class SharedCritic(Critic):
    """Value heads on the actor's own body, and so with the actor's memory."""

    def __init__(self, body: Body, signals: int) -> None:
        self.network = nn.Sequential(OrderedDict(heads=value_heads(body.size, signals)))
        self._body = body

    def estimate(self, rollout: Rollout, actor_features: Tensor | None = None) -> Estimates:
        features = features_of(self._body, rollout) if actor_features is None else actor_features
        value = self.network(features)
        return Estimates(value, value, rollout.rows.critic_memory)

    def losses(self, batch: CriticBatch, inputs: list[Tensor], features: Tensor) -> Report:
        return {VALUE_LOSS: value_loss(self.network(features), batch.returns, batch.valid)}


class GroupCritic(Critic):
    """MA-POCA. The value sees the whole group; the baseline also sees what the *others* did.

    So an advantage measures what the agent's own action added. Each view has its own memory.
    """

    network: GroupNetwork

    def __init__(self, network: GroupNetwork, actions: ActionSpec) -> None:
        self.network = network
        self.memory_size = 2 * network.memory.size if network.memory else 0
        self._branches = actions.branches

    def estimate(self, rollout: Rollout, actor_features: Tensor | None = None) -> Estimates:
        present = 1.0 + (rollout.mates >= 0).sum(dim=1)
        self.network.most_members.clamp_(min=present.max())
        features = in_chunks(rollout, lambda at: self._features(_members(rollout, at)))
        features, memory = _carry_memory(self.network.memory, features, rollout)
        return Estimates(*self.network.values(features, present), memory)

    def batch(
        self, rollout: Rollout, at: Minibatch, before: Estimates, returns: Tensor, clip: float
    ) -> CriticBatch:
        group = GroupBatch(_members(rollout, at.steps), before.baseline[at.steps], clip)
        return super().batch(rollout, at, before, returns, clip)._replace(group=group)

    def losses(self, batch: CriticBatch, inputs: list[Tensor], features: Tensor) -> Report:
        memory, returns, valid, group = batch
        members, old_baseline, clip = cast(GroupBatch, group)
        features = self._features(members)
        if self.network.memory:
            features, _ = _apply_memory(self.network.memory, features, memory)
        value, baseline = self.network.values(features, (1 - members.absent).sum(dim=1))
        return {
            VALUE_LOSS: value_loss(value, returns, valid),
            BASELINE_LOSS: clipped_value_loss(baseline, old_baseline, returns, valid, clip=clip),
        }

    def _features(self, members: Members) -> Tensor:
        shape = members.absent.shape
        encodings = self.network.senses(members.inputs)[0].unflatten(0, shape)
        actions = flat_actions(members.continuous, members.discrete, self._branches)
        return self.network.trunk(encodings, actions.view(*shape, -1)[:, 1:], members.absent)


def lambda_returns(
    rollout: Rollout, value: Tensor, reward: Tensor, continues: Tensor, gamma: Tensor, lambd: float
) -> Tensor:
    """[steps, signals], from a critic's values for the steps and the bootstrap rows."""
    now, then = value[: rollout.steps], value[rollout.successor] * continues
    return now + generalized_advantages(
        reward, now, then, rollout.is_last, gamma=gamma, lambd=lambd
    )


def weighted(losses: dict[str, Tensor]) -> Tensor:
    first, *others = (_LOSS_WEIGHTS[tag] * loss for tag, loss in losses.items())
    return sum(others, first)


def _members(rollout: Rollout, at: Tensor) -> Members:
    group = torch.cat([at[:, None], rollout.mates[at]], dim=1)
    places, rows = group.clamp(min=0).flatten(), rollout.rows
    actions = rows.continuous[places], rows.discrete[places]
    return Members(rollout.observed(places), *actions, (group < 0).float())


def features_of(body: Body, rollout: Rollout) -> Tensor:
    """[rows, size] from an actor's body, with the memory that the agent had at each row."""
    return in_chunks(rollout, lambda at: body(rollout.observed(at), rollout.rows.memory[at])[0])


def in_chunks(rollout: Rollout, function: Callable[[Tensor], Tensor]) -> Tensor:
    rows = torch.arange(len(rollout.mates), device=rollout.mates.device)
    row_size = sum(sensor[0].numel() for sensor in rollout.rows.observations)
    chunks = torch.split(rows, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // row_size + 1))
    first = function(chunks[0])
    results = first.new_empty(len(rows), *first.shape[1:])
    for chunk in chunks:
        results[chunk] = first if chunk is chunks[0] else function(chunk)
    return results


def _apply_memory(
    layer: Memory, features: Tensor, memory: Tensor, counts: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Run `layer` on [rows, size] or on [rows, views, size], with the views' memories joined."""
    apart = memory.reshape(-1, layer.size)
    counts = None if counts is None else counts * (len(apart) // len(memory))
    outputs, after = layer(features.flatten(0, -2), apart, counts)
    return outputs.view(*features.shape[:-1], -1), after.view_as(memory)


def _carry_memory(
    layer: Memory | None, features: Tensor, rollout: Rollout
) -> tuple[Tensor, Tensor]:
    """Carry each agent's own memory along its rows, from sequence into sequence.

    Returns the layer's output at each row, and the memory that `Estimates` holds.
    """
    memory = rollout.rows.critic_memory[: len(features)].clone()
    if layer is None:
        return features, memory
    outputs = features.new_empty(*features.shape[:-1], layer.width)
    successor = rollout.successor.numpy(force=True)
    sizes = np.ones(
        len(features), np.int64
    )  # by first row. A bootstrap row is a sequence by itself
    np.put(sizes, *cut_sequences(rollout.lengths, rollout.sequence_length))
    starts = np.setdiff1d(np.arange(rollout.steps), successor)
    while len(starts):  # of the sequences whose memory is now known
        starts = starts[np.argsort(-sizes[starts], kind="stable")]
        time, sequence = np.nonzero(np.arange(sizes[starts[0]])[:, None] < sizes[starts])
        at = move(torch.from_numpy(starts[sequence] + time), features.device)
        counts = torch.from_numpy(np.bincount(time))
        outputs[at], after = _apply_memory(layer, features[at], memory[at[: len(starts)]], counts)
        continuing = np.flatnonzero(starts < rollout.steps)
        starts = successor[(starts + sizes[starts] - 1)[continuing]]
        memory[torch.from_numpy(starts)] = after[torch.from_numpy(continuing)]
    return outputs, memory
