"""The primitives that most blocks share."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Backward, Primitive

aten = torch.ops.aten


def elementwise(
    function: Callable[..., Tensor], onnx: str | Callable[..., str], slope: Callable[..., Tensor]
) -> Primitive:
    """`onnx` may be one operator's name. `slope(grad, x, result, *options)` is x's gradient."""

    def fast(x: Tensor, *options: float) -> tuple[Tensor, Backward]:
        result = function(x, *options)
        return result, lambda grad, inputs, weights: [slope(grad, x, result, *options)]

    emit = (lambda graph, x: graph.op(onnx, x)) if isinstance(onnx, str) else onnx
    return Primitive(torch=function, onnx=emit, fast=fast)


def _elu_onnx(graph: OnnxOps, x: str) -> str:
    """max(x, 0) + exp(min(x, 0)) - 1, from operators that both engines are known to run."""
    positive = graph.op("Relu", x)
    return graph.op(
        "Add", positive, graph.op("Sub", graph.op("Exp", graph.op("Sub", x, positive)), 1.0)
    )


_LEAK = 0.01
_silu_backward = aten.silu_backward.default
swish = elementwise(
    nn.functional.silu,
    lambda graph, x: graph.op("Mul", x, graph.op("Sigmoid", x)),
    lambda grad, x, _: _silu_backward(grad, x),
)
relu = elementwise(torch.relu, "Relu", lambda grad, x, _: aten.threshold_backward(grad, x, 0))
tanh = elementwise(torch.tanh, "Tanh", lambda grad, _, y: aten.tanh_backward(grad, y))
elu = elementwise(nn.functional.elu, _elu_onnx, lambda grad, _, y: grad * (y + 1).clamp_(max=1))
leaky_relu = elementwise(
    nn.functional.leaky_relu,
    lambda graph, x: graph.op("LeakyRelu", x, alpha=_LEAK),
    lambda grad, x, _: aten.leaky_relu_backward(grad, x, _LEAK, False),
)
ACTIVATIONS = {"swish": swish, "relu": relu, "leaky_relu": leaky_relu, "tanh": tanh, "elu": elu}
clamp = elementwise(
    torch.clamp,
    lambda graph, x, low, high: graph.op("Clip", x, min=low, max=high),
    lambda grad, x, y, low, high: grad * (x == y),
)


def join(*parts: Tensor, axis: int = 1) -> Tensor:
    """Concatenate, without the copy when there is only one part."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=axis)


def _concat(axis: int) -> Primitive:
    def fast(*parts: Tensor) -> tuple[Tensor, Backward]:
        def backward(grad: Tensor, inputs: bool, weights: bool) -> Sequence[Tensor]:
            return grad.split_with_sizes([x.shape[axis] for x in parts], axis) if inputs else ()

        return join(*parts, axis=axis), backward

    return Primitive(
        torch=partial(join, axis=axis), onnx=lambda graph, *x: graph.concat(x, axis), fast=fast
    )


concat, concat_features = _concat(1), _concat(2)  # the latter for [rows, entities, features]
add = Primitive(
    torch=torch.add,
    onnx=lambda graph, x, y: graph.op("Add", x, y),
    fast=lambda x, y: (x + y, lambda grad, inputs, weights: [grad, grad]),
)
# To [rows, *shape].
reshape = Primitive(torch=lambda x, *shape: x.reshape(-1, *shape), onnx=OnnxOps.reshape)
