"""Dense layers, initialised as ML-Agents does so that tuned learning rates carry over."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from tiltyard.config.files.limits import MAX_WEIGHTS, too_many_weights
from tiltyard.errors import ConfigError
from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.ops.arithmetic import Arithmetic
from tiltyard.networks.ops.basic import ACTIVATIONS
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value
from tiltyard.networks.ops.products import linear


class Linear(Block, nn.Linear):
    """Refuses before it allocates, since sensors and goals can multiply a modest setting."""

    def __init__(self, inputs: int, outputs: int) -> None:
        if inputs * outputs > MAX_WEIGHTS:
            raise ConfigError(
                f"With this game's sensors, one layer {too_many_weights(inputs * outputs)} Lower "
                "hidden_units, make the sensors smaller or, if one is a goal, set "
                "goal_conditioning_type to none."
            )
        super().__init__(inputs, outputs)
        self.arithmetic = Arithmetic()

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(linear, x, self.weight, self.bias, self.arithmetic)


class Apply(Block):
    """A primitive that has no weights, such as an activation, as a block."""

    def __init__(self, primitive: Primitive) -> None:
        super().__init__()
        self._primitive = primitive

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(self._primitive, x)


class Chain(Block, nn.Sequential):
    def compute(self, ops: Ops, x: Value) -> Value:
        for block in self:
            x = block.compute(ops, x)  # type: ignore[operator]
        return x


def dense(inputs: int, outputs: int, gain: float = 1.0) -> Linear:
    """Weights from N(0, gain² / inputs), and biases of zero."""
    layer = Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def value_heads(inputs: int, heads: int, width: int = 1) -> Linear:
    """Several Xavier-uniform output layers of `width`, side by side in one."""
    layer = Linear(inputs, heads * width)
    bound = math.sqrt(6 / (inputs + width))
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)
    return layer


def stack(
    sizes: Sequence[int], activation: str = "swish", gain: float = 1.0, layer_norm: bool = False
) -> Chain:
    """Dense layers from `sizes[0]` inputs onward, each followed by the activation."""
    layers = Chain()
    for inputs, outputs in pairwise(sizes):
        if layer_norm:  # which, after biases of zero, would lose the size of the input
            layers.extend([Linear(inputs, outputs), LayerNorm(outputs)])
        else:
            layers.append(dense(inputs, outputs, gain))
        layers.append(Apply(ACTIVATIONS[activation]))
    return layers
