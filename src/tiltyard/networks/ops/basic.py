"""The primitives that most blocks share."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Primitive


def _operator(function: Callable[[Tensor], Tensor], kind: str, **options: float) -> Primitive:
    return Primitive(torch=function, onnx=lambda graph, x: graph.op(kind, x, **options))


def _elu_onnx(graph: OnnxOps, x: str) -> str:
    """max(x, 0) + exp(min(x, 0)) - 1, from operators that both engines are known to run."""
    positive = graph.op("Relu", x)
    return graph.op(
        "Add", positive, graph.op("Sub", graph.op("Exp", graph.op("Sub", x, positive)), 1.0)
    )


swish = Primitive(
    torch=nn.functional.silu, onnx=lambda graph, x: graph.op("Mul", x, graph.op("Sigmoid", x))
)
relu, tanh = _operator(torch.relu, "Relu"), _operator(torch.tanh, "Tanh")
leaky_relu = _operator(nn.functional.leaky_relu, "LeakyRelu", alpha=0.01)
elu = Primitive(torch=nn.functional.elu, onnx=_elu_onnx)
ACTIVATIONS = {"swish": swish, "relu": relu, "leaky_relu": leaky_relu, "tanh": tanh, "elu": elu}
clamp = Primitive(
    torch=torch.clamp, onnx=lambda graph, x, low, high: graph.op("Clip", x, min=low, max=high)
)


def join(*parts: Tensor, axis: int = 1) -> Tensor:
    """Concatenate, without the copy when there is only one part."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=axis)


def _concat(axis: int) -> Primitive:
    return Primitive(torch=partial(join, axis=axis), onnx=lambda graph, *x: graph.concat(x, axis))


concat, concat_features = _concat(1), _concat(2)  # the latter for [rows, entities, features]
add = Primitive(torch=torch.add, onnx=lambda graph, x, y: graph.op("Add", x, y))
# To [rows, *shape].
reshape = Primitive(torch=lambda x, *shape: x.reshape(-1, *shape), onnx=OnnxOps.reshape)
