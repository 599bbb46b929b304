"""Layer normalisation (Ba et al. 2016): each row is scaled to mean 0 and variance 1."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Backward, Block, Ops, Primitive, Value

EPSILON = 1e-5
_backward = torch.ops.aten.native_layer_norm_backward.default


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


def _fast(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> tuple[Tensor, Backward]:
    result, mean, scale = torch.native_layer_norm(x, x.shape[-1:], weight, bias, EPSILON)

    def backward(grad: Tensor, inputs: bool, weights: bool) -> Sequence[Tensor]:
        learned = [each for each in (weight, bias) if weights and each is not None]
        wanted = [True, bool(learned), bool(learned)]
        to_input, *to_weights = _backward(grad, x, x.shape[-1:], mean, scale, weight, bias, wanted)
        for parameter, gradient in zip(learned, to_weights, strict=False):
            cast(Tensor, parameter.grad).copy_(gradient)
        return [to_input]

    return result, backward


layer_norm = Primitive(torch=_torch, onnx=_onnx, fast=_fast)


class LayerNorm(Block):
    """Given a `width`, it also learns a scale and a shift for each feature."""

    def __init__(self, width: int | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width)) if width else None
        self.bias = nn.Parameter(torch.zeros(width)) if width else None

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(layer_norm, x, self.weight, self.bias)
