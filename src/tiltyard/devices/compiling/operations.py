"""The ONNX form of each torch operation that the fast gradients use.

A form is given the graph, the result that torch computed, and then torch's own arguments, with a
`Symbol` in the place of each tensor.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import onnx
import torch
from torch import Tensor

from tiltyard.networks.ops.onnx_ops import OnnxOps

# For one layer. With more, torch's products and elementwise operations are the quicker.
_MOST_MULTIPLY_ADDS, _MOST_ACTIVATIONS = 5_000_000, 16_384
_TYPES = {
    torch.float32: onnx.TensorProto.FLOAT,
    torch.int64: onnx.TensorProto.INT64,
    torch.bool: onnx.TensorProto.BOOL,
}


class Untranslatable(Exception):
    """The function does something that only torch can run."""


class Symbol(str):
    """The name of a value in the graph."""

    __slots__ = ("dtype", "shape")
    dtype: torch.dtype
    shape: torch.Size

    @classmethod
    def of(cls, name: str, tensor: Tensor) -> Self:
        if tensor.dtype not in _TYPES:
            raise Untranslatable(str(tensor.dtype))
        symbol = cls(name)
        symbol.dtype, symbol.shape = tensor.dtype, tensor.shape
        return symbol


Operand = Symbol | float


class Graph(OnnxOps):
    opset, ir_version = 17, 8

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def cast(self, x: Operand, dtype: torch.dtype) -> str:
        if not isinstance(x, Symbol):
            return self.constant(torch.tensor(x, dtype=dtype).numpy())
        return x if x.dtype == dtype else self.op("Cast", x, to=_TYPES[dtype])

    def scaled(self, x: str, factor: float) -> str:
        return x if factor == 1 else self.op("Mul", x, factor)

    def sum_of_rows(self, x: str, rows: int) -> str:
        """As a product, which is several times quicker than ReduceSum."""
        return self.op("MatMul", self.constant(np.ones((1, rows), np.float32)), x)


def _unary(kind: str) -> Callable[..., str]:
    return lambda graph, _, x: graph.op(kind, x)


def _binary(kind: str) -> Callable[..., str]:
    def form(graph: Graph, result: Tensor, x: Operand, y: Operand, alpha: float = 1) -> str:
        first, second = graph.cast(x, result.dtype), graph.cast(y, result.dtype)
        return graph.op(kind, first, graph.scaled(second, alpha))

    return form


def _comparison(kind: str) -> Callable[..., str]:
    return lambda graph, _, x, y: graph.op(kind, x, graph.cast(y, x.dtype))


def _sum(
    graph: Graph, result: Tensor, x: Symbol, dim: int | None = None, keepdim: bool = False
) -> str:
    numbers = graph.cast(x, result.dtype)
    if dim == 0 and len(x.shape) == 2 and result.is_floating_point():
        return _reshape(graph, result, graph.sum_of_rows(numbers, x.shape[0]))
    axes = range(len(x.shape)) if dim is None else [dim]
    return graph.op("ReduceSum", numbers, graph.integers(*axes), keepdims=int(keepdim))


def _mean(graph: Graph, result: Tensor, x: Symbol, *options: Any, **named: Any) -> str:
    return graph.scaled(_sum(graph, result, x, *options, **named), result.numel() / x.shape.numel())


def _reshape(graph: Graph, result: Tensor, x: str, *_: object) -> str:
    return graph.op("Reshape", x, graph.integers(*result.shape), allowzero=1)


def _expand(graph: Graph, result: Tensor, x: Symbol, *_: object) -> str:
    return x if x.shape == result.shape else graph.op("Expand", x, graph.integers(*result.shape))


def _index(graph: Graph, result: Tensor, x: Symbol, key: Any) -> str:
    """By slices, integers and None."""
    parts = [each for each in (key if isinstance(key, tuple) else [key]) if each is not None]
    value: str = x
    for axis, (part, size) in enumerate(zip(parts, x.shape, strict=False)):
        if not isinstance(part, slice | int):
            raise Untranslatable("an index")
        span = range(size)[part if isinstance(part, slice) else slice(part, part + 1 or None)]
        if span != range(size):
            bounds = map(graph.integers, (span.start, span.stop, axis, span.step))
            value = graph.op("Slice", value, *bounds)
    return _reshape(graph, result, value)


def _split(graph: Graph, _: object, x: str, sizes: Sequence[int], dim: int = 0) -> list[str]:
    if len(sizes) == 1:
        return [x]
    return graph.multi_op("Split", len(sizes), x, graph.integers(*sizes), axis=dim)


def _unbind(graph: Graph, parts: Sequence[Tensor], x: str, dim: int = 0) -> list[str]:
    pieces = _split(graph, parts, x, [1] * len(parts), dim)
    return [_reshape(graph, part, piece) for part, piece in zip(parts, pieces, strict=True)]


def _stack(graph: Graph, _: Tensor, parts: Sequence[str], dim: int = 0) -> str:
    return graph.concat([graph.op("Unsqueeze", x, graph.integers(dim)) for x in parts], dim)


def _clamp(
    graph: Graph, result: Tensor, x: str, min: Operand | None = None, max: Operand | None = None
) -> str:
    bounds = ("" if each is None else graph.cast(each, result.dtype) for each in (min, max))
    return graph.op("Clip", x, *bounds)


def _where(graph: Graph, result: Tensor, x: Symbol, y: Operand, otherwise: Operand) -> str:
    condition, chosen = (x, y) if x.dtype == torch.bool else (y, x)  # torch.where, or the method
    options = (graph.cast(each, result.dtype) for each in (chosen, otherwise))
    return graph.op("Where", condition, *options)


def _linear(
    graph: Graph, result: Tensor, x: Symbol, weight: str, bias: str | None, *_: object
) -> str:
    activations, multiply_adds = min(x.shape.numel(), result.numel()), result.numel() * x.shape[1]
    if activations > _MOST_ACTIVATIONS or multiply_adds > _MOST_MULTIPLY_ADDS:
        raise Untranslatable("a large layer")
    return graph.op("Gemm", x, weight, *[bias] if bias else [], transB=1)


def _add_product(graph: Graph, _: Tensor, x: str, y: str, z: str, value: float = 1) -> str:
    return graph.op("Add", x, graph.op("Mul", graph.scaled(y, value), z))


def _add_outer(graph: Graph, result: Tensor, x: str, column: str, row: str) -> str:
    return _add_product(graph, result, x, graph.op("Unsqueeze", column, graph.integers(1)), row)


def _expm1(graph: Graph, _: Tensor, x: str) -> str:
    """tanh(x / 2) (exp(x) + 1), which keeps its precision near 0."""
    op = graph.op
    return op("Mul", op("Tanh", op("Mul", x, 0.5)), op("Add", op("Exp", x), 1.0))


def _scatter(graph: Graph, result: Tensor, x: str, dim: int, index: Symbol, value: float) -> str:
    values = graph.constant(torch.full(index.shape, value, dtype=result.dtype).numpy())
    return graph.op("ScatterElements", x, index, values, axis=dim)


def _swish(graph: Graph, _: Tensor, x: str, inplace: bool = False) -> str:
    return graph.op("Mul", x, graph.op("Sigmoid", x))


def _swish_backward(graph: Graph, result: Tensor, grad: str, x: str) -> str:
    """The slope is s + swish(x) (1 - s), for s = sigmoid(x). onnxruntime computes each once."""
    op, sigmoid = graph.op, graph.op("Sigmoid", x)
    slope = _add_product(graph, result, sigmoid, _swish(graph, result, x), op("Sub", 1.0, sigmoid))
    return op("Mul", grad, slope)


def _leaky_relu(graph: Graph, _: Tensor, x: str, negative_slope: float, inplace: bool) -> str:
    return graph.op("LeakyRelu", x, alpha=negative_slope)


def _leaky_relu_backward(graph: Graph, _: Tensor, grad: str, x: str, leak: float, *__: bool) -> str:
    return graph.op("Where", graph.op("Greater", x, 0.0), grad, graph.op("Mul", grad, leak))


def _threshold_backward(graph: Graph, _: Tensor, grad: str, x: str, threshold: float) -> str:
    is_above = graph.op("Greater", x, float(threshold))
    return graph.op("Mul", grad, graph.op("Cast", is_above, to=onnx.TensorProto.FLOAT))


def _layer_norm(
    graph: Graph, _: object, x: str, size: object, weight: str | None, bias: str, epsilon: float
) -> list[str]:
    if weight is None:
        raise Untranslatable("layer normalisation without weights")
    return graph.multi_op("LayerNormalization", 3, x, weight, bias, epsilon=epsilon)


def _layer_norm_backward(
    graph: Graph, found: Sequence[Tensor | None], grad: str, x: Symbol, *saved: Any
) -> list[str]:
    op, (_, mean, scale, weight, *_), (rows, width) = graph.op, saved, x.shape
    unit = op("Mul", op("Sub", x, mean), scale)
    terms, shares = (op("Mul", grad, unit), grad), op("Unsqueeze", weight, graph.integers(1))
    stretch, shift = (op("Gemm", y, shares, alpha=1 / width) for y in terms)
    to_unit = op("Sub", op("Sub", op("Mul", grad, weight), shift), op("Mul", unit, stretch))
    to_weights = [op("Squeeze", graph.sum_of_rows(y, rows), graph.integers(0)) for y in terms]
    return [op("Mul", to_unit, scale), *to_weights * (found[1] is not None)]


# By torch's name, without its underscores.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _binary(name.title()) for name in ("add", "sub", "mul", "div")},
    **{name: _unary(name.title()) for name in ("abs", "exp", "neg", "relu", "softplus", "tanh")},
    **dict.fromkeys(("view", "flatten", "unsqueeze"), _reshape),
    **dict.fromkeys(("mm", "matmul", "dot"), lambda graph, _, x, y: graph.op("MatMul", x, y)),
    **dict.fromkeys(("linear", "linear_pointwise"), _linear),
    **dict.fromkeys(("float", "long"), lambda graph, result, x: graph.cast(x, result.dtype)),
    "rsub": lambda graph, result, x, y: _binary("Sub")(graph, result, y, x),
    "maximum": _binary("Max"),
    "minimum": _binary("Min"),
    "eq": _comparison("Equal"),
    "ge": _comparison("GreaterOrEqual"),
    "gt": _comparison("Greater"),
    "square": lambda graph, _, x: graph.op("Mul", x, x),
    "expm1": _expm1,
    "addcmul": _add_product,
    "addr": _add_outer,
    "lerp": lambda graph, result, x, y, share: _add_product(
        graph, result, x, share, graph.op("Sub", y, x)
    ),
    "argmax": lambda graph, _, x, dim, keepdim: graph.op("ArgMax", x, axis=dim, keepdims=keepdim),
    "scatter": _scatter,
    "clamp": _clamp,
    "where": _where,
    "sum": _sum,
    "mean": _mean,
    "softmax": lambda graph, _, x, dim: graph.op("Softmax", x, axis=dim),
    "log_softmax": lambda graph, _, x, dim: graph.op("LogSoftmax", x, axis=dim),
    "gather": lambda graph, _, x, dim, index: graph.op("GatherElements", x, index, axis=dim),
    "scatter_add": lambda graph, _, x, dim, index, y: graph.op(
        "ScatterElements", x, index, y, axis=dim, reduction="add"
    ),
    "copy": _expand,
    "expand_as": _expand,
    "t": _unary("Transpose"),
    "getitem": _index,
    "split_with_sizes": _split,
    "unbind": _unbind,
    "cat": lambda graph, _, parts, dim=0: graph.concat(parts, dim),
    "stack": _stack,
    "silu": _swish,
    "silu_backward": _swish_backward,
    "elu": lambda graph, _, x, alpha, inplace: graph.op("Elu", x, alpha=alpha),
    "leaky_relu": _leaky_relu,
    "leaky_relu_backward": _leaky_relu_backward,
    "threshold_backward": _threshold_backward,
    "tanh_backward": lambda graph, _, grad, y: graph.op(
        "Mul", grad, graph.op("Sub", 1.0, graph.op("Mul", y, y))
    ),
    "layer_norm": lambda *arguments: _layer_norm(*arguments)[0],
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
}
