"""Layer normalisation (Ba et al. 2016): each row is scaled to mean 0 and variance 1."""

import torch
from torch import Tensor, nn

from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value

EPSILON = 1e-5


def _torch(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return torch.layer_norm(x, x.shape[-1:], weight, bias, EPSILON)


def _onnx(graph: OnnxOps, x: str, weight: Tensor | None, bias: Tensor | None) -> str:
    """Spelled out, since Barracuda has no LayerNormalization."""
    op = graph.op
    centred = op("Sub", x, op("ReduceMean", x, axes=[-1], keepdims=1))
    variance = op("ReduceMean", op("Pow", centred, 2.0), axes=[-1], keepdims=1)
    result = op("Div", centred, op("Sqrt", op("Add", variance, EPSILON)))
    if weight is None or bias is None:
        return result
    return op("Add", op("Mul", result, graph.weight(weight)), graph.weight(bias))


layer_norm = Primitive(torch=_torch, onnx=_onnx)


class LayerNorm(Block):
    """Given a `width`, it also learns a scale and a shift for each feature."""

    def __init__(self, width: int | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width)) if width else None
        self.bias = nn.Parameter(torch.zeros(width)) if width else None

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(layer_norm, x, self.weight, self.bias)
