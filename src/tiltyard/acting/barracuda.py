"""Graphs without MatMul, for Barracuda, the engine of packages before 3.0.

On its legacy CPU device, a MatMul of more than two axes gives wrong rows, with no error, once the
number of agents has changed.
"""

from typing import Any

import onnx

from tiltyard.networks.ops.onnx_ops import OnnxOps, Value
from tiltyard.networks.ops.primitive import Primitive
from tiltyard.networks.ops.products import linear


class BarracudaOps(OnnxOps):
    def __call__(self, primitive: Primitive, /, *arguments: Any) -> Any:
        if primitive is not linear or self.ranks[arguments[0]] == 2:
            return super().__call__(primitive, *arguments)
        x, weight, bias, *_ = arguments
        *outer, inputs = self._row_shape(x)
        return self.reshape(self.dense(self.reshape(x, inputs), weight, bias), *outer, len(bias))

    def op(self, kind: str, *inputs: Value | float, **attributes: Any) -> Value:
        if kind == "MatMul":
            return self._product(*map(str, inputs))
        return super().op(kind, *inputs, **attributes)

    def _product(self, left: Value, right: Value) -> Value:
        """Of two batches of matrices. Any other axes, such as heads, are folded into the batch."""
        *outer, rows, inner = self._row_shape(left)
        columns = self._row_shape(right)[-1]
        factors = self.reshape(left, rows, inner, 1), self.reshape(right, 1, inner, columns)
        sums = self.op("ReduceSum", self.op("Mul", *factors), axes=[2], keepdims=0)
        return self.reshape(sums, *outer, rows, columns)

    def _row_shape(self, x: Value) -> list[int]:
        known = onnx.shape_inference.infer_shapes(self.model(as_inputs=self._weights)).graph
        (value,) = (each for each in (*known.input, *known.value_info) if each.name == x)
        return [axis.dim_value for axis in value.type.tensor_type.shape.dim[1:]]
