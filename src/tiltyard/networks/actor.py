"""The network that chooses actions."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.networks.body import Body
from tiltyard.networks.distribution import FORBIDDEN, ActionDistribution
from tiltyard.networks.layers import Linear, dense
from tiltyard.networks.normalizer import Normalizers
from tiltyard.networks.ops.basic import clamp
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value, torch_ops
from tiltyard.specs import BehaviorSpec

LOG_STD_RANGE = (-20.0, 2.0)


def _logits_onnx(
    graph: OnnxOps, x: str, mask: str, weight: Tensor, bias: Tensor, branches: Sequence[int]
) -> list[str]:
    op, results = graph.op, []
    for start, stop in pairwise(accumulate(branches, initial=0)):
        logits = graph.dense(x, weight.detach()[start:stop], bias.detach()[start:stop])
        allowed = graph.slice(mask, start, stop)
        penalty = op("Mul", op("Add", op("Mul", allowed, -1.0), 1.0), -FORBIDDEN)
        results.append(op("Sub", op("Mul", logits, allowed), penalty))
    return results


# All branches side by side. In a graph, whose outputs treat them apart, it is a list of branches.
masked_logits = Primitive(
    torch=lambda x, mask, weight, bias, _: nn.functional.linear(x, weight, bias).where(
        mask, FORBIDDEN
    ),
    onnx=_logits_onnx,
)
for_each_row = Primitive(
    torch=lambda like, row: row.expand_as(like),
    # Barracuda has no dependable Expand, so zeros bring in the batch dimension.
    onnx=lambda graph, like, row: graph.op("Add", graph.op("Mul", like, 0.0), graph.weight(row)),
)


class Heads(NamedTuple):
    """What an actor computes. Those for a kind of action that the behavior lacks are None."""

    mean: Value
    log_std: Value
    logits: Value
    memory: Value
    features: Value
    trunk: Value = None  # the features before memory


class Actor(Block):
    """Normalisers, a body and action heads."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, head: ActionHead) -> None:
        super().__init__()
        self.spec, self.head = spec, head
        self.filter: ActionFilter | None = None  # which only its exported model applies
        self.normalizers = Normalizers(spec.sensors, settings.normalize)
        self.body = Body(spec.sensors, settings)
        continuous, choices = spec.actions.continuous, spec.actions.choices
        self.mean = dense(self.body.size, continuous, head.gain) if continuous else None
        self.log_std: Linear | nn.Parameter | None = None
        if continuous and head.state_dependent_std:
            self.log_std = dense(self.body.size, continuous, head.gain)
        elif continuous:
            self.log_std = nn.Parameter(torch.full((1, continuous), head.first_log_std(continuous)))
        self.logits = dense(self.body.size, choices, head.gain / 2) if choices else None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def compute(self, ops: Ops, inputs: Sequence[Value], mask: Value, memory: Value) -> Heads:
        """`inputs` are normalised, and `mask` is True where a choice is allowed."""
        trunk = self.body.trunk(ops, self.body.senses.compute(ops, inputs))
        features, memory = self.body.apply_memory(ops, trunk, memory)
        return self.heads(ops, features, mask, memory)._replace(trunk=trunk)

    def heads(self, ops: Ops, features: Value, mask: Value, memory: Value) -> Heads:
        mean = log_std = logits = None
        if self.mean is not None:
            mean = self.mean.compute(ops, features)
            if isinstance(self.log_std, Linear):
                log_std = ops(clamp, self.log_std.compute(ops, features), *LOG_STD_RANGE)
            else:
                log_std = ops(for_each_row, mean, self.log_std)
        if self.logits is not None:
            weights = self.logits.weight, self.logits.bias
            logits = ops(masked_logits, features, mask, *weights, self.spec.actions.branches)
        return Heads(mean, log_std, logits, memory, features)

    def distribution(
        self, inputs: Sequence[Tensor], mask: Tensor, memory: Tensor
    ) -> tuple[ActionDistribution, Heads]:
        heads = self.compute(torch_ops, inputs, mask, memory)
        return ActionDistribution.from_heads(self.spec.actions, *heads[:3]), heads

    def distribution_from(self, features: Tensor, mask: Tensor) -> ActionDistribution:
        heads = self.heads(torch_ops, features, mask, None)
        return ActionDistribution.from_heads(self.spec.actions, *heads[:3])

    def forward(
        self, observations: Sequence[Tensor], mask: Tensor, memory: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        """From observations as the game sends them. Also returns the next memory."""
        actions, heads = self.distribution(self.normalizers(observations), mask, memory)
        return actions, heads.memory

    @torch.no_grad()
    def copy_weights(self, source: "Actor") -> None:
        """In place, and without the normalisers."""
        for ours, theirs in zip(self.parameters(), source.parameters(), strict=True):
            ours.copy_(theirs)

    def snapshot(self) -> dict[str, Any]:
        """Its state, copied to the CPU. A deep copy would take the optimiser's whole vector."""
        return {
            name: value.to("cpu", copy=True) if isinstance(value, Tensor) else value
            for name, value in self.state_dict().items()
        }
