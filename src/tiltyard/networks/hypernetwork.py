"""Goal conditioning: a layer whose weights are a function of the goal."""

import math

import torch
from torch import Tensor, nn

from tiltyard.networks.layers import ACTIVATIONS, layer_norm, linear, stack
from tiltyard.networks.ops.onnx_ops import Graph, Value


class HyperLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, goal_size: int, activation: str) -> None:
        super().__init__()
        self._shape = inputs, outputs
        weights = linear(outputs, inputs * outputs)
        # Gives the generated layer the variance of an ordinary one (Chang et al. 2020).
        bound = 1 / math.sqrt(inputs * outputs)
        nn.init.uniform_(weights.weight, -bound, bound)
        nn.init.zeros_(weights.bias)
        self.generator = stack([goal_size, outputs, outputs])
        self.generator.extend([layer_norm(outputs), weights])
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        weights = self.generator(goal).unflatten(1, self._shape)
        result: Tensor = self.activation((x.unsqueeze(1) @ weights).squeeze(1) + self.bias)
        return result

    def emit(self, graph: Graph, x: Value, goal: Value) -> Value:
        inputs, outputs = self._shape
        weights = graph.reshape(graph.layer(self.generator, goal), inputs, outputs)
        product = graph.reshape(graph.op("MatMul", graph.reshape(x, 1, inputs), weights), outputs)
        return graph.layer(self.activation, graph.op("Add", product, graph.weight(self.bias)))
