"""Self-attention over sets whose size varies."""

import math
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn

from tiltyard.networks.layers import dense, layer_norm, stack
from tiltyard.networks.ops.onnx_ops import Graph, Value
from tiltyard.specs import SensorSpec

HEADS = 4
ENTITY_WIDTH = 128
PADDING_BELOW = 0.01  # an entity whose squares sum to less is padding
_IGNORED = -1e6  # the score of padding: finite, so that an empty set gives no NaN
_TINY = 1e-7


def small_gain(width: int) -> float:
    """The initial scale that lets attention train without a warm-up (T-Fixup, Huang 2020)."""
    return math.sqrt(0.125 / width)


class SetAttention(nn.Module):
    """One residual self-attention block, then the mean over the members that are present."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm = layer_norm(width)
        # Weights from N(0, 0.125 / width).
        self.query, self.key, self.value, self.out = (
            dense(width, width, gain=math.sqrt(0.125)) for _ in range(4)
        )

    def forward(
        self,
        members: Tensor,  # [rows, members, width]
        absent: Tensor,  # [rows, members] 1.0 for padding, else 0.0
    ) -> Tensor:  # [rows, width]
        x = self.norm(members)
        query, key, value = (
            layer(x).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        # ML-Agents scales by the whole width, where the paper scales by one head's.
        scores = query @ key.transpose(2, 3) / math.sqrt(self.width)
        weights = (scores + absent[:, None, None, :] * _IGNORED).softmax(dim=3)
        mixed: Tensor = self.norm(self.out((weights @ value).transpose(1, 2).flatten(2)) + x)
        present = (1 - absent).unsqueeze(2)
        return (mixed * present).sum(dim=1) / (present.sum(dim=1) + _TINY)

    def emit(self, graph: Graph, members: Value, absent: Value, count: int) -> Value:
        op = graph.op
        x = graph.layer(self.norm, members)
        query, key, value = (
            graph.transpose(
                graph.reshape(graph.layer(layer, x, rank=3), count, HEADS, self.width // HEADS),
                *(0, 2, 1, 3),
            )
            for layer in (self.query, self.key, self.value)
        )
        # Adding and taking away 1 keeps importers from fusing two transposes into one that
        # Barracuda cannot run. ML-Agents' own models do the same.
        key = graph.transpose(op("Add", op("Sub", key, 1.0), 1.0), 0, 1, 3, 2)
        scores = op("Div", op("MatMul", query, key), math.sqrt(self.width))
        penalty = op("Mul", graph.reshape(absent, 1, 1, count), _IGNORED)
        weights = op("Softmax", op("Add", scores, penalty), axis=3)
        heads = graph.transpose(op("MatMul", weights, value), 0, 2, 1, 3)
        projected = graph.layer(self.out, graph.reshape(heads, count, self.width), rank=3)
        mixed = graph.layer(self.norm, op("Add", projected, x))
        present = op("Sub", 1.0, absent)
        kept = op("Mul", mixed, graph.reshape(present, count, 1))
        total = op("ReduceSum", kept, axes=[1], keepdims=0)
        return op("Div", total, op("Add", op("ReduceSum", present, axes=[1], keepdims=1), _TINY))


class EntityEncoder(nn.Module):
    """Sums up all entity sensors, each entity seen beside what the agent knows of itself."""

    def __init__(self, sensors: Sequence[SensorSpec], own_size: int) -> None:
        super().__init__()
        gain = small_gain(ENTITY_WIDTH)
        self._counts = [sensor.shape[0] for sensor in sensors]
        self.own = stack([own_size, ENTITY_WIDTH]) if own_size else None
        prefix = ENTITY_WIDTH if own_size else 0
        self.embeddings = nn.ModuleList(
            stack([prefix + sensor.shape[1], ENTITY_WIDTH]) for sensor in sensors
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=gain)
        self.attention = SetAttention(ENTITY_WIDTH)

    def forward(self, sets: Sequence[Tensor], own: Tensor | None) -> Tensor:
        absent = [entities.square().sum(dim=2) < PADDING_BELOW for entities in sets]
        if self.own is not None:
            prefix = self.own(own).unsqueeze(1)
            sets = [torch.cat([prefix.expand(-1, x.shape[1], -1), x], dim=2) for x in sets]
        members = [embed(x) for embed, x in zip(self.embeddings, sets, strict=True)]
        summary: Tensor = self.attention(torch.cat(members, 1), torch.cat(absent, 1).float())
        return summary

    def emit(self, graph: Graph, sets: Sequence[Value], own: Value | None) -> Value:
        absent = []
        for entities in sets:
            size = graph.op("ReduceSum", graph.op("Pow", entities, 2.0), axes=[2], keepdims=0)
            is_padding = graph.op("Less", size, PADDING_BELOW)
            absent.append(graph.op("Cast", is_padding, to=onnx.TensorProto.FLOAT))
        if self.own is not None and own is not None:
            prefix = graph.reshape(graph.layer(self.own, own), 1, ENTITY_WIDTH)
            sets = [
                graph.concat([graph.concat([prefix] * count), x], axis=2)
                for x, count in zip(sets, self._counts, strict=True)
            ]
        members = [graph.layer(e, x, rank=3) for e, x in zip(self.embeddings, sets, strict=True)]
        count = sum(self._counts)
        return self.attention.emit(graph, graph.concat(members), graph.concat(absent), count)
