"""The critics that PPO can be given: a separate one, a shared one, and MA-POCA's.

They see rollouts whose observations are already normalised.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import move
from tiltyard.learners.losses import clipped_value_loss, value_loss
from tiltyard.learners.minibatches import Minibatch, cut_sequences
from tiltyard.networks.body import Body
from tiltyard.networks.critics import GroupNetwork, ValueNetwork
from tiltyard.networks.distribution import flat_actions
from tiltyard.networks.layers import value_heads
from tiltyard.networks.memory import Memory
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


class CriticBatch(NamedTuple):
    """One minibatch, with whatever a critic may need to learn from it."""

    rollout: Rollout
    before: Estimates  # for the whole rollout
    batch: Minibatch
    inputs: list[Tensor]  # the batch's observations
    returns: Tensor  # [steps, signals]
    clip: float
    features: Tensor | None = None  # what the actor's body made of them, for a shared critic


class Critic(Protocol):
    @property
    def network(self) -> nn.Module: ...

    @property
    def memory_size(self) -> int: ...

    def estimate(self, rollout: Rollout) -> Estimates: ...

    def losses(self, exercise: CriticBatch) -> dict[str, Tensor]:
        """By tag."""


class SeparateCritic:
    def __init__(self, network: ValueNetwork) -> None:
        self.network = network
        self.memory_size = network.body.memory_size

    def estimate(self, rollout: Rollout) -> Estimates:
        body, memory = self.network.body, rollout.rows.critic_memory
        if body.memory is None:  # so the features, which are far larger, need not be kept
            value = _in_chunks(rollout, lambda at: self.network(rollout.observed(at), memory)[0])
            return Estimates(value, value, memory)
        features = _in_chunks(rollout, lambda at: body.think(*body.senses(rollout.observed(at))))
        features, memory = _remember(body.memory, features, rollout)
        value = self.network.heads(features)
        return Estimates(value, value, memory)

    def losses(self, exercise: CriticBatch) -> dict[str, Tensor]:
        value, _ = self.network(exercise.inputs, exercise.before.memory[exercise.batch.starts])
        return {VALUE_LOSS: value_loss(value, exercise.returns, exercise.batch.valid)}


class SharedCritic:
    """Value heads on the actor's own body, and so with the actor's memory."""

    memory_size = 0

    def __init__(self, body: Body, signals: int) -> None:
        self.network = nn.Sequential(OrderedDict(heads=value_heads(body.size, signals)))
        self._body = body

    def estimate(self, rollout: Rollout) -> Estimates:
        memory = rollout.rows.memory
        features = _in_chunks(rollout, lambda at: self._body(rollout.observed(at), memory[at])[0])
        value = self.network(features)
        return Estimates(value, value, rollout.rows.critic_memory)

    def losses(self, exercise: CriticBatch) -> dict[str, Tensor]:
        value = self.network(exercise.features)
        return {VALUE_LOSS: value_loss(value, exercise.returns, exercise.batch.valid)}


class GroupCritic:
    """MA-POCA. The value sees the whole group; the baseline also sees what the *others* did.

    So an advantage measures what the agent's own action added. Each view has its own memory.
    """

    def __init__(self, network: GroupNetwork, actions: ActionSpec) -> None:
        self.network = network
        self.memory_size = 4 * network.memory.width if network.memory else 0
        self._branches = actions.branches

    def estimate(self, rollout: Rollout) -> Estimates:
        members = _members(rollout.mates)
        self.network.most_members.clamp_(min=members.max())
        features = _in_chunks(rollout, lambda at: self._think(rollout, at))
        features, memory = _remember(self.network.memory, features, rollout)
        return Estimates(*self.network.judge(features, members), memory)

    def losses(self, exercise: CriticBatch) -> dict[str, Tensor]:
        rollout, before, batch, _, returns, clip, _ = exercise
        features = self._think(rollout, batch.steps)
        if self.network.memory:
            features, _ = _recall(self.network.memory, features, before.memory[batch.starts])
        value, baseline = self.network.judge(features, _members(rollout.mates[batch.steps]))
        old_baseline = before.baseline[batch.steps]
        return {
            VALUE_LOSS: value_loss(value, returns, batch.valid),
            BASELINE_LOSS: clipped_value_loss(
                baseline, old_baseline, returns, batch.valid, clip=clip
            ),
        }

    def _think(self, rollout: Rollout, at: Tensor) -> Tensor:
        group = torch.cat([at[:, None], rollout.mates[at]], dim=1)
        members = group.clamp(min=0).flatten()
        encodings = self.network.senses(rollout.observed(members))[0].unflatten(0, group.shape)
        rows = rollout.rows
        actions = flat_actions(rows.continuous[members], rows.discrete[members], self._branches)
        mate_actions = actions.view(*group.shape, -1)[:, 1:]
        return self.network.think(encodings, mate_actions, (group < 0).float())


def weighted(losses: dict[str, Tensor]) -> Tensor:
    first, *others = (_LOSS_WEIGHTS[tag] * loss for tag, loss in losses.items())
    return sum(others, first)


def _members(mates: Tensor) -> Tensor:
    return 1.0 + (mates >= 0).sum(dim=1)


def _in_chunks(rollout: Rollout, function: Callable[[Tensor], Tensor]) -> Tensor:
    rows = torch.arange(len(rollout.mates), device=rollout.mates.device)
    row_size = sum(sensor[0].numel() for sensor in rollout.rows.observations)
    chunks = torch.split(rows, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // row_size + 1))
    first = function(chunks[0])
    results = first.new_empty(len(rows), *first.shape[1:])
    for chunk in chunks:
        results[chunk] = first if chunk is chunks[0] else function(chunk)
    return results


def _recall(
    layer: Memory, features: Tensor, memory: Tensor, counts: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Run `layer` on [rows, size] or on [rows, views, size], with the views' memories joined."""
    apart = memory.reshape(-1, 2 * layer.width)
    counts = None if counts is None else counts * (len(apart) // len(memory))
    outputs, after = layer(features.flatten(0, -2), apart, counts)
    return outputs.view(*features.shape[:-1], -1), after.view_as(memory)


def _remember(layer: Memory | None, features: Tensor, rollout: Rollout) -> tuple[Tensor, Tensor]:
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
        outputs[at], after = _recall(layer, features[at], memory[at[: len(starts)]], counts)
        continuing = np.flatnonzero(starts < rollout.steps)
        starts = successor[(starts + sizes[starts] - 1)[continuing]]
        memory[torch.from_numpy(starts)] = after[torch.from_numpy(continuing)]
    return outputs, memory
