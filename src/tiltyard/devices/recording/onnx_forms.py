"""The ONNX form of each operation that dense networks and their losses make.

A form is given the graph, an example of the result, and then torch's own arguments, with a `Symbol`
in the place of each tensor.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import onnx
import torch
from torch import Tensor

from tiltyard.devices.recording.tape import Unrecordable
from tiltyard.networks.ops.onnx_ops import OnnxOps

# For one layer. With more, torch's products and elementwise operations are the quicker.
_MOST_MULTIPLY_ADDS, _MOST_ACTIVATIONS = 5_000_000, 16_384
_TYPES = {
    torch.float32: onnx.TensorProto.FLOAT,
    torch.int64: onnx.TensorProto.INT64,
    torch.bool: onnx.TensorProto.BOOL,
}


class Symbol(str):
    """The name of a value in the graph."""

    __slots__ = ("dtype", "shape")
    dtype: torch.dtype
    shape: torch.Size

    @classmethod
    def of(cls, name: str, tensor: Tensor) -> Self:
        if tensor.dtype not in _TYPES:
            raise Unrecordable(f"it uses {tensor.dtype}")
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

    def sum_along(self, x: str, dim: int) -> str:
        return self.op("ReduceSum", x, self.integers(dim), keepdims=1)


def _plain(kind: str) -> Callable[..., str]:
    return lambda graph, _, *operands: graph.op(kind, *operands)


def _binary(kind: str) -> Callable[..., str]:
    def form(graph: Graph, result: Tensor, x: Operand, y: Operand, alpha: float = 1) -> str:
        first, second = graph.cast(x, result.dtype), graph.cast(y, result.dtype)
        return graph.op(kind, first, graph.scaled(second, alpha))

    return form


def _comparison(kind: str) -> Callable[..., str]:
    return lambda graph, _, x, y: graph.op(kind, x, graph.cast(y, x.dtype))


def _sum(graph: Graph, result: Tensor, x: Symbol, dims: Sequence[int] = (), keep: int = 0) -> str:
    numbers = graph.cast(x, result.dtype)
    if list(dims) == [0] and len(x.shape) == 2 and result.is_floating_point():
        return _reshape(graph, result, graph.sum_of_rows(numbers, x.shape[0]))
    axes = graph.integers(*dims or range(len(x.shape)))
    return graph.op("ReduceSum", numbers, axes, keepdims=int(keep))


def _mean(graph: Graph, result: Tensor, x: Symbol, *options: Any) -> str:
    return graph.scaled(_sum(graph, result, x, *options), result.numel() / x.shape.numel())


def _reshape(graph: Graph, result: Tensor, x: str, *_: object) -> str:
    return graph.op("Reshape", x, graph.integers(*result.shape), allowzero=1)


def _expand(graph: Graph, result: Tensor, x: Symbol, *_: object, **__: object) -> str:
    value = graph.cast(x, result.dtype)
    return (
        value
        if x.shape == result.shape
        else graph.op("Expand", value, graph.integers(*result.shape))
    )


def _slice(graph: Graph, _: object, x: str, dim: int, start: int, end: int, step: int = 1) -> str:
    return graph.op("Slice", x, *map(graph.integers, (start, end, dim, step)))


def _split(graph: Graph, _: object, x: str, sizes: Sequence[int], dim: int = 0) -> list[str]:
    if len(sizes) == 1:
        return [x]
    return graph.multi_op("Split", len(sizes), x, graph.integers(*sizes), axis=dim)


def _select(graph: Graph, _: object, x: str, dim: int, index: int) -> str:
    return graph.op("Gather", x, graph.constant(np.array(index, np.int64)), axis=dim)


def _stack(graph: Graph, _: Tensor, parts: Sequence[str], dim: int = 0) -> str:
    return graph.concat([graph.op("Unsqueeze", x, graph.integers(dim)) for x in parts], dim)


def _clamp(graph: Graph, result: Tensor, x: str, *limits: Operand | None) -> str:
    bounds = ("" if each is None else graph.cast(each, result.dtype) for each in limits)
    return graph.op("Clip", x, *bounds)


def _where(graph: Graph, result: Tensor, condition: str, x: Operand, otherwise: Operand) -> str:
    return graph.op("Where", condition, *(graph.cast(y, result.dtype) for y in (x, otherwise)))


def _layer(graph: Graph, result: Tensor, x: Symbol, *others: str | None, transposed: int) -> str:
    activations, multiply_adds = min(x.shape.numel(), result.numel()), result.numel() * x.shape[1]
    if others[1] and (activations > _MOST_ACTIVATIONS or multiply_adds > _MOST_MULTIPLY_ADDS):
        raise Unrecordable("it has a large layer")
    return graph.op("Gemm", x, *filter(None, others), transB=transposed)


def _matrix_by_vector(graph: Graph, result: Tensor, x: str, y: str) -> str:
    """As two matrices: onnxruntime fuses a transpose wrongly into a product with a vector."""
    return _reshape(graph, result, graph.op("Gemm", x, graph.op("Unsqueeze", y, graph.integers(1))))


def _power(graph: Graph, _: Tensor, x: str, power: float) -> str:
    return x if power == 1 else graph.op("Mul", x, x) if power == 2 else graph.op("Pow", x, power)


def _expm1(graph: Graph, _: Tensor, x: str) -> str:
    """tanh(x / 2) (exp(x) + 1), which keeps its precision near 0."""
    op = graph.op
    return op("Mul", op("Tanh", op("Mul", x, 0.5)), op("Add", op("Exp", x), 1.0))


def _swish(graph: Graph, _: Tensor, x: str) -> str:
    return graph.op("Mul", x, graph.op("Sigmoid", x))


def _swish_backward(graph: Graph, result: Tensor, grad: str, x: str) -> str:
    """The slope is s + swish(x) (1 - s), for s = sigmoid(x). onnxruntime computes each once."""
    op, sigmoid = graph.op, graph.op("Sigmoid", x)
    slope = op("Add", sigmoid, op("Mul", _swish(graph, result, x), op("Sub", 1.0, sigmoid)))
    return op("Mul", grad, slope)


def _relu_backward(graph: Graph, _: Tensor, grad: str, x: str, threshold: float) -> str:
    is_above = graph.op("Greater", x, float(threshold))
    return graph.op("Mul", grad, graph.op("Cast", is_above, to=onnx.TensorProto.FLOAT))


def _softmax_backward(graph: Graph, _: Tensor, grad: str, y: str, dim: int, *__: object) -> str:
    terms = graph.op("Mul", grad, y)
    return graph.op("Sub", terms, graph.op("Mul", y, graph.sum_along(terms, dim)))


def _log_softmax_backward(graph: Graph, _: Tensor, grad: str, y: str, dim: int, *__: object) -> str:
    return graph.op("Sub", grad, graph.op("Mul", graph.op("Exp", y), graph.sum_along(grad, dim)))


def _layer_norm(graph: Graph, _: None, x: str, size: object, *options: Any) -> list[str]:
    weight, bias, epsilon = options
    if weight is None:
        raise Unrecordable("it has layer normalisation without weights")
    return graph.multi_op("LayerNormalization", 3, x, weight, bias, epsilon=epsilon)


def _layer_norm_backward(graph: Graph, _: None, grad: str, x: Symbol, *saved: Any) -> list[str]:
    op, (_, mean, scale, weight, _, wanted), (rows, width) = graph.op, saved, x.shape
    unit = op("Mul", op("Sub", x, mean), scale)
    terms, shares = (op("Mul", grad, unit), grad), op("Unsqueeze", weight, graph.integers(1))
    stretch, shift = (op("Gemm", y, shares, alpha=1 / width) for y in terms)
    to_unit = op("Sub", op("Sub", op("Mul", grad, weight), shift), op("Mul", unit, stretch))
    sums = (graph.sum_of_rows(y, rows) for y in terms if wanted[1])
    return [op("Mul", to_unit, scale), *(op("Squeeze", y, graph.integers(0)) for y in sums)]


_COMPARISONS = {"eq": "Equal", "gt": "Greater", "lt": "Less"}
_COMPARISONS |= {"ge": "GreaterOrEqual", "le": "LessOrEqual"}

# By torch's name, without the underscores around it.
FORMS: dict[str, Callable[..., Any]] = {
    **{name: _binary(name.title()) for name in ("add", "sub", "mul", "div")},
    **{name: _plain(name.title()) for name in ("abs", "exp", "neg", "relu", "softplus", "tanh")},
    **{name: _comparison(kind) for name, kind in _COMPARISONS.items()},
    **dict.fromkeys(("view", "unsafe_view", "squeeze", "unsqueeze"), _reshape),
    **dict.fromkeys(("expand", "clone", "to_copy"), _expand),
    "mv": _matrix_by_vector,
    "mm": _plain("Gemm"),
    "addmm": lambda graph, result, bias, x, y: _layer(graph, result, x, y, bias, transposed=0),
    "linear_pointwise": lambda *given: _layer(*given[:5], transposed=1),
    "rsub": lambda graph, result, x, y: _binary("Sub")(graph, result, y, x),
    "maximum": _binary("Max"),
    "minimum": _binary("Min"),
    "logical_and": _plain("And"),
    "bitwise_and": _plain("And"),
    "pow": _power,
    "expm1": _expm1,
    "clamp": _clamp,
    "where": _where,
    "masked_fill": lambda graph, result, x, mask, value: _where(graph, result, mask, value, x),
    "sum": _sum,
    "mean": _mean,
    "argmax": lambda graph, _, x, dim, keepdim: graph.op("ArgMax", x, axis=dim, keepdims=keepdim),
    "gather": lambda graph, _, x, dim, index: graph.op("GatherElements", x, index, axis=dim),
    "scatter_add": lambda graph, _, x, dim, index, y: graph.op(
        "ScatterElements", x, index, y, axis=dim, reduction="add"
    ),
    "t": _plain("Transpose"),
    "slice": _slice,
    "select": _select,
    "unbind": lambda graph, _, x, dim=0: [
        _select(graph, _, x, dim, i) for i in range(x.shape[dim])
    ],
    "split_with_sizes": _split,
    "cat": lambda graph, _, parts, dim=0: graph.concat(parts, dim),
    "stack": _stack,
    "softmax": lambda graph, _, x, dim, __: graph.op("Softmax", x, axis=dim),
    "softmax_backward_data": _softmax_backward,
    "log_softmax": lambda graph, _, x, dim, __: graph.op("LogSoftmax", x, axis=dim),
    "log_softmax_backward_data": _log_softmax_backward,
    "silu": _swish,
    "silu_backward": _swish_backward,
    "elu": lambda graph, _, x, *__: graph.op("Elu", x),
    "elu_backward": lambda graph, _, grad, *given: graph.op(
        "Mul", grad, graph.op("Exp", graph.op("Min", given[-1], 0.0))
    ),
    "leaky_relu": _plain("LeakyRelu"),
    "leaky_relu_backward": lambda graph, _, grad, x, leak, __: graph.op(
        "Where", graph.op("Greater", x, 0.0), grad, graph.op("Mul", grad, leak)
    ),
    "threshold_backward": _relu_backward,
    "softplus_backward": lambda graph, _, grad, x, *__: graph.op(
        "Mul", grad, graph.op("Sigmoid", x)
    ),
    "tanh_backward": lambda graph, _, grad, y: graph.op(
        "Mul", grad, graph.op("Sub", 1.0, graph.op("Mul", y, y))
    ),
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
}
