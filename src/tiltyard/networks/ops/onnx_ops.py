"""Writes ONNX graphs node by node.

Every network has an `emit` method beside its `forward`. Tracing with `torch.onnx` would be
shorter, but what it writes changes between torch releases, and Unity's importers accept only a
narrow set of operators and patterns.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

from tiltyard.version import __version__

OPSET = 9  # the only one that Barracuda recommends; Sentis reads it too
IR_VERSION = 4
BATCH = "batch"

Value = str  # the name of a tensor in the graph
Shape = Sequence[int | str]


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._weights: dict[Value, Callable[[], Tensor]] = {}
        self.filters: list[Value] = []  # the convolutions' weights

    def input(self, name: str, shape: Shape, dtype: str = "float32") -> Value:
        self._inputs.append(_describe(name, shape, dtype))
        return name

    def output(self, name: str, value: Value, shape: Shape, dtype: str = "float32") -> None:
        if not self._nodes or list(self._nodes[-1].output) != [value]:
            self.op("Identity", value)
        self._nodes[-1].output[0] = name
        self._outputs.append(_describe(name, shape, dtype))

    def weight(self, source: Tensor | Callable[[], Tensor]) -> Value:
        """A stored tensor. Give a function for one that must be derived from live parameters."""
        name = f"weight_{len(self._weights)}"
        self._weights[name] = (lambda: source) if isinstance(source, Tensor) else source
        return name

    def constant(self, array: NDArray[Any]) -> Value:
        return self.op("Constant", value=numpy_helper.from_array(array))

    def op(self, kind: str, *inputs: Value | float, **attributes: Any) -> Value:
        return self.multi_op(kind, 1, *inputs, **attributes)[0]

    def multi_op(
        self, kind: str, outputs: int, *inputs: Value | float, **attributes: Any
    ) -> list[Value]:
        values = [
            x if isinstance(x, str) else self.constant(np.array(x, np.float32)) for x in inputs
        ]
        node = f"{kind}_{len(self._nodes)}"
        names = [f"{node}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(kind, values, names, node, **attributes))
        return names

    def reshape(self, x: Value, *row_shape: int) -> Value:
        return self.op("Reshape", x, self.constant(np.array([-1, *row_shape], np.int64)))

    def concat(self, values: Sequence[Value], axis: int = 1) -> Value:
        return self.op("Concat", *values, axis=axis)

    def slice(self, x: Value, start: int, stop: int, axis: int = 1) -> Value:
        return self.op("Slice", x, axes=[axis], starts=[start], ends=[stop])

    def transpose(self, x: Value, *order: int) -> Value:
        return self.op("Transpose", x, perm=order)

    def dense(self, x: Value, weight: Tensor, bias: Tensor) -> Value:
        stored = self.weight(weight), self.weight(bias)
        return self.op("Gemm", x, *stored, alpha=1.0, beta=1.0, transB=1)

    def layer(self, layer: nn.Module, x: Value, rank: int = 2) -> Value:
        """Apply a layer to `x`: one of torch's own, or any module with an `emit` method."""
        match layer:
            case nn.Sequential():
                for child in layer:
                    x = self.layer(child, x, rank)
                return x
            case nn.Linear() if rank == 2:
                return self.dense(x, layer.weight, layer.bias)
            case nn.Linear():
                product = self.op("MatMul", x, self.weight(lambda: layer.weight.T))
                return self.op("Add", self.weight(layer.bias), product)
            case nn.Conv2d(bias=Tensor() as bias):
                self.filters += self.weight(layer.weight), self.weight(bias)
                return self.op(
                    "Conv",
                    *(x, *self.filters[-2:]),
                    dilations=[1, 1],
                    group=1,
                    kernel_shape=layer.kernel_size,
                    pads=layer.padding * 2,
                    strides=layer.stride,
                )
            case nn.MaxPool2d():
                window, strides = [layer.kernel_size] * 2, [layer.stride] * 2
                return self.op("MaxPool", x, kernel_shape=window, pads=[0] * 4, strides=strides)
            case nn.LayerNorm(elementwise_affine=False):
                # Spelled out, since Barracuda has no LayerNormalization.
                centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1], keepdims=1))
                squares = self.op("Pow", centred, 2.0)
                variance = self.op("ReduceMean", squares, axes=[-1], keepdims=1)
                return self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, layer.eps)))
            case nn.SiLU():
                return self.op("Mul", x, self.op("Sigmoid", x))
            case nn.LeakyReLU():
                return self.op("LeakyRelu", x, alpha=layer.negative_slope)
            case nn.ELU():
                # max(x, 0) + exp(min(x, 0)) - 1, from operators that both engines are known to run.
                positive = self.op("Relu", x)
                below = self.op("Sub", self.op("Exp", self.op("Sub", x, positive)), 1.0)
                return self.op("Add", positive, below)
            case nn.ReLU():
                return self.op("Relu", x)
            case nn.Tanh():
                return self.op("Tanh", x)
            case nn.Identity():
                return x
        emit: Callable[[Graph, Value], Value] = layer.emit  # type: ignore[assignment]
        return emit(self, x)

    def weights(self) -> dict[Value, NDArray[Any]]:
        """The weights as they are now. Those on the CPU share memory with their tensors."""
        return {
            name: np.ascontiguousarray(source().numpy(force=True))
            for name, source in self._weights.items()
        }

    def model(self, as_inputs: Collection[Value] = ()) -> onnx.ModelProto:
        """Finish the graph. Weights that are inputs can change without a new session."""
        inputs, stored = list(self._inputs), []
        for name, array in self.weights().items():
            if name in as_inputs:
                inputs.append(_describe(name, array.shape, array.dtype.name))
            else:
                stored.append(numpy_helper.from_array(array, name))
        return helper.make_model(
            helper.make_graph(self._nodes, "policy", inputs, self._outputs, stored),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="tiltyard",
            producer_version=__version__,
        )


def _describe(name: str, shape: Shape, dtype: str) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
