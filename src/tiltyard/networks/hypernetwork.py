"""Goal conditioning: a layer whose weights are a function of the goal."""

import math

import torch
from torch import Tensor, nn

from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.layers import Apply, Linear, stack
from tiltyard.networks.ops.basic import ACTIVATIONS, reshape
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value


def _onnx(graph: OnnxOps, x: str, matrices: str, bias: Tensor) -> str:
    product = graph.reshape(graph.op("MatMul", x, matrices), len(bias))
    return graph.op("Add", product, graph.weight(bias))


# [rows, 1, inputs] times a matrix for each row, to [rows, outputs].
linear_by_row = Primitive(
    torch=lambda x, matrices, bias: (x @ matrices).squeeze(1) + bias, onnx=_onnx
)


class HyperLayer(Block):
    def __init__(self, inputs: int, outputs: int, goal_size: int, activation: str) -> None:
        super().__init__()
        self._shape = inputs, outputs
        weights = Linear(outputs, inputs * outputs)
        # Gives the generated layer the variance of an ordinary one (Chang et al. 2020).
        bound = 1 / math.sqrt(inputs * outputs)
        nn.init.uniform_(weights.weight, -bound, bound)
        nn.init.zeros_(weights.bias)
        self.generator = stack([goal_size, outputs, outputs])
        self.generator.extend([LayerNorm(), weights])
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.activation = Apply(ACTIVATIONS[activation])

    def compute(self, ops: Ops, x: Value, goal: Value) -> Value:
        matrices = ops(reshape, self.generator.compute(ops, goal), *self._shape)
        product = ops(linear_by_row, ops(reshape, x, 1, self._shape[0]), matrices, self.bias)
        return self.activation.compute(ops, product)

    def scale_inputs(self, columns: slice, gain: Tensor) -> None:
        """Multiply the weights that it generates for those inputs."""
        for each in self.generator[-1].parameters():
            each.detach().view(self._shape[0], -1)[columns] *= gain[:, None]
