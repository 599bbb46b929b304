"""Self-attention over sets whose size varies."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.layers import dense, stack
from tiltyard.networks.ops.basic import add, concat, concat_features, reshape
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value
from tiltyard.specs import SensorSpec

HEADS = 4
ENTITY_WIDTH = 128
PADDING_BELOW = 0.01  # an entity whose squares sum to less is padding
_IGNORED = -1e6  # the score of padding: finite, so that an empty set gives no NaN
_TINY = 1e-7
_FEW = 3  # members, up to which broadcasting is over twice as quick as many tiny matrix products


def small_gain(width: int) -> float:
    """The initial scale that lets attention train without a warm-up (T-Fixup, Huang 2020)."""
    return math.sqrt(0.125 / width)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, absent: Tensor, _: int, width: int
) -> Tensor:
    query, key, value = (torch.unflatten(x, 2, (HEADS, -1)) for x in (query, key, value))
    scale = math.sqrt(width)  # ML-Agents' choice, where the paper takes one head's width
    if absent.shape[1] <= _FEW:
        scores = (query[:, :, None] * key[:, None]).sum(dim=4) / scale
        weights = (scores + absent[:, None, :, None] * _IGNORED).softmax(dim=2)
        return (weights[..., None] * value[:, None]).sum(dim=2).flatten(2)
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    scores = query @ key.transpose(2, 3) / scale
    weights = (scores + absent[:, None, None, :] * _IGNORED).softmax(dim=3)
    return (weights @ value).transpose(1, 2).flatten(2)


def _attend_onnx(
    graph: OnnxOps, query: str, key: str, value: str, absent: str, count: int, width: int
) -> str:
    op = graph.op
    query, key, value = (
        graph.transpose(graph.reshape(x, count, HEADS, width // HEADS), 0, 2, 1, 3)
        for x in (query, key, value)
    )
    # Adding and taking away 1 keeps importers from fusing two transposes into one that
    # Barracuda cannot run. ML-Agents' own models do the same.
    key = graph.transpose(op("Add", op("Sub", key, 1.0), 1.0), 0, 1, 3, 2)
    scores = op("Div", op("MatMul", query, key), math.sqrt(width))
    penalty = op("Mul", graph.reshape(absent, 1, 1, count), _IGNORED)
    weights = op("Softmax", op("Add", scores, penalty), axis=3)
    return graph.reshape(graph.transpose(op("MatMul", weights, value), 0, 2, 1, 3), count, width)


def _mean_of_present(members: Tensor, absent: Tensor, _: int) -> Tensor:
    present = (1 - absent).unsqueeze(2)
    return (members * present).sum(dim=1) / (present.sum(dim=1) + _TINY)


def _mean_of_present_onnx(graph: OnnxOps, members: str, absent: str, count: int) -> str:
    op, present = graph.op, graph.op("Sub", 1.0, absent)
    kept = op("Mul", members, graph.reshape(present, count, 1))
    total = op("ReduceSum", kept, axes=[1], keepdims=0)
    return op("Div", total, op("Add", op("ReduceSum", present, axes=[1], keepdims=1), _TINY))


def _is_padding_onnx(graph: OnnxOps, entities: str, below: float = PADDING_BELOW) -> str:
    size = graph.op("ReduceSum", graph.op("Pow", entities, 2.0), axes=[2], keepdims=0)
    return graph.op("Cast", graph.op("Less", size, below), to=onnx.TensorProto.FLOAT)


attend = Primitive(torch=_attend, onnx=_attend_onnx)
mean_of_present = Primitive(torch=_mean_of_present, onnx=_mean_of_present_onnx)
is_padding = Primitive(
    torch=lambda x, below=PADDING_BELOW: (x.square().sum(dim=2) < below).float(),
    onnx=_is_padding_onnx,
)
repeat = Primitive(
    torch=lambda x, count: x.expand(-1, count, -1),
    onnx=lambda graph, x, count: graph.concat([x] * count),
)


class SetAttention(Block):
    """One residual self-attention block, then the mean over the members that are present."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm = LayerNorm()
        # Weights from N(0, 0.125 / width).
        self.query, self.key, self.value, self.out = (
            dense(width, width, gain=math.sqrt(0.125)) for _ in range(4)
        )

    def compute(
        self,
        ops: Ops,
        members: Value,  # [rows, count, width]
        absent: Value,  # [rows, count] 1.0 for padding, else 0.0
        count: int,
    ) -> Value:  # [rows, width]
        x = self.norm.compute(ops, members)
        projections = (layer.compute(ops, x) for layer in (self.query, self.key, self.value))
        mixed = self.out.compute(ops, ops(attend, *projections, absent, count, self.width))
        return ops(mean_of_present, self.norm.compute(ops, ops(add, mixed, x)), absent, count)


class EntityEncoder(Block):
    """Sums up all entity sensors, each entity seen beside what the agent knows of itself."""

    def __init__(self, sensors: Sequence[SensorSpec], own_size: int) -> None:
        super().__init__()
        gain = small_gain(ENTITY_WIDTH)
        self._counts = [sensor.shape[0] for sensor in sensors]
        self.own = stack([own_size, ENTITY_WIDTH]) if own_size else None
        prefix = ENTITY_WIDTH if own_size else 0
        self.embeddings = nn.ModuleList(
            stack([prefix + sensor.input_shape[1], ENTITY_WIDTH]) for sensor in sensors
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=gain)
        self.attention = SetAttention(ENTITY_WIDTH)

    def compute(self, ops: Ops, sets: Sequence[Value], own: Value | None) -> Value:
        absent = ops(concat, *(ops(is_padding, entities) for entities in sets))
        if self.own is not None:
            prefix = ops(reshape, self.own.compute(ops, own), 1, ENTITY_WIDTH)
            pairs = zip(sets, self._counts, strict=True)
            sets = [ops(concat_features, ops(repeat, prefix, count), x) for x, count in pairs]
        embeddings: Iterable[Any] = self.embeddings
        members = (each.compute(ops, x) for each, x in zip(embeddings, sets, strict=True))
        return self.attention.compute(ops, ops(concat, *members), absent, sum(self._counts))
