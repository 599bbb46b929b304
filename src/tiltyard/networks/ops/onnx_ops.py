"""Writes ONNX graphs node by node.

Tracing with `torch.onnx` would be shorter, but what it writes changes between torch releases,
and Unity's importers accept only a narrow set of operators and patterns.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor

from tiltyard.networks.ops.primitive import Primitive
from tiltyard.version import __version__

OPSET = 9  # the only one that Barracuda recommends; Sentis reads it too
IR_VERSION = 4
BATCH = "batch"

Value = str  # the name of a tensor in the graph
Shape = Sequence[int | str]


class OnnxOps:
    opset, ir_version = OPSET, IR_VERSION

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._weights: dict[Value, Callable[[], Tensor]] = {}
        self.filters: list[Value] = []  # the convolutions' weights
        self.ranks: dict[Value, int] = {}

    def __call__(self, primitive: Primitive, /, *arguments: Any) -> Any:
        return primitive.onnx(self, *arguments)

    def input(self, name: str, shape: Shape, dtype: str = "float32") -> Value:
        self._inputs.append(_describe(name, shape, dtype))
        self.ranks[name] = len(shape)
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
        rank = max((self.ranks.get(each, 0) for each in values), default=0)
        self.ranks |= dict.fromkeys(names, rank - (attributes.get("keepdims") == 0))
        return names

    def reshape(self, x: Value, *row_shape: int) -> Value:
        result = self.op("Reshape", x, self.constant(np.array([-1, *row_shape], np.int64)))
        self.ranks[result] = 1 + len(row_shape)
        return result

    def concat(self, values: Sequence[Value], axis: int = 1) -> Value:
        return self.op("Concat", *values, axis=axis)

    def slice(self, x: Value, start: int, stop: int, axis: int = 1) -> Value:
        return self.op("Slice", x, axes=[axis], starts=[start], ends=[stop])

    def transpose(self, x: Value, *order: int) -> Value:
        return self.op("Transpose", x, perm=order)

    def dense(self, x: Value, weight: Tensor, bias: Tensor) -> Value:
        stored = self.weight(weight), self.weight(bias)
        return self.op("Gemm", x, *stored, alpha=1.0, beta=1.0, transB=1)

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
            ir_version=self.ir_version,
            opset_imports=[helper.make_opsetid("", self.opset)],
            producer_name="tiltyard",
            producer_version=__version__,
        )


def _describe(name: str, shape: Shape, dtype: str) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
