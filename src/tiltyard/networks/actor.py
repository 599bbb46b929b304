"""The network that chooses actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import NetworkSettings
from tiltyard.networks.body import Body
from tiltyard.networks.distribution import FORBIDDEN, ActionDistribution
from tiltyard.networks.layers import dense
from tiltyard.networks.normalizer import Normalizers
from tiltyard.networks.ops.onnx_ops import Graph, Value
from tiltyard.specs import BehaviorSpec

# An unsquashed sample reaches the game as clip(sample, ±3) / 3.
RAW_ACTION_LIMIT = 3.0
LOG_STD_RANGE = (-20.0, 2.0)


@dataclass
class EmittedActor:
    """An actor's results in an ONNX graph. What the behavior lacks is empty."""

    mean: Value
    log_std: Value
    branches: list[Value]  # masked logits
    memory: Value


class Actor(nn.Module):
    """Normalisers, a body and action heads.

    A `squashed` actor (SAC's) predicts its spread from the state and bounds samples with tanh.
    The other kind (PPO's and POCA's) learns one spread for all states and clips.
    """

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, squashed: bool) -> None:
        super().__init__()
        self.spec = spec
        self.squashed = squashed
        self.normalizers = Normalizers(spec.sensors, settings.normalize)
        self.body = Body(spec.sensors, settings)
        continuous, choices = spec.actions.continuous, sum(spec.actions.branches)
        self.mean = dense(self.body.size, continuous, gain=0.2) if continuous else None
        self.log_std: nn.Linear | nn.Parameter | None = None
        if continuous and squashed:
            self.log_std = dense(self.body.size, continuous, gain=0.2)
        elif continuous:
            self.log_std = nn.Parameter(torch.zeros(1, continuous))
        self.logits = dense(self.body.size, choices, gain=0.1) if choices else None

    def distribution(self, features: Tensor, mask: Tensor) -> ActionDistribution:
        """From the body's features, and a mask that is True where a choice is allowed."""
        mean = log_std = logits = features.new_empty(len(features), 0)
        if self.mean is not None:
            mean = self.mean(features)
        if isinstance(self.log_std, nn.Linear):
            log_std = self.log_std(features).clamp(*LOG_STD_RANGE)
        elif self.log_std is not None:
            log_std = self.log_std.expand_as(mean)
        if self.logits is not None:
            logits = self.logits(features)
        return ActionDistribution.from_logits(self.spec.actions, mean, log_std, logits, mask)

    def forward(
        self, observations: Sequence[Tensor], mask: Tensor, memory: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        features, memory = self.body(self.normalizers(observations), memory)
        return self.distribution(features, mask), memory

    @torch.no_grad()
    def copy_weights(self, source: "Actor") -> None:
        """In place, and without the normalisers."""
        for ours, theirs in zip(self.parameters(), source.parameters(), strict=True):
            ours.copy_(theirs)

    def emit(
        self, graph: Graph, observations: Sequence[Value], mask: Value, memory: Value
    ) -> EmittedActor:
        op = graph.op
        features, memory = self.body.emit(graph, self.normalizers.emit(graph, observations), memory)
        emitted = EmittedActor("", "", [], memory)
        if self.mean is not None:
            emitted.mean = graph.layer(self.mean, features)
        if isinstance(self.log_std, nn.Linear):
            low, high = LOG_STD_RANGE
            emitted.log_std = op("Clip", graph.layer(self.log_std, features), min=low, max=high)
        elif self.log_std is not None:
            # Barracuda has no dependable Expand, so zeros bring in the batch dimension.
            emitted.log_std = op("Add", op("Mul", emitted.mean, 0.0), graph.weight(self.log_std))
        if self.logits is not None:
            weight, bias = self.logits.weight.detach(), self.logits.bias.detach()
            for start, stop in pairwise(accumulate(self.spec.actions.branches, initial=0)):
                logits = graph.dense(features, weight[start:stop], bias[start:stop])
                allowed = graph.slice(mask, start, stop)
                penalty = op("Mul", op("Add", op("Mul", allowed, -1.0), 1.0), -FORBIDDEN)
                emitted.branches.append(op("Sub", op("Mul", logits, allowed), penalty))
        return emitted
