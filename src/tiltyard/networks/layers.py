"""Dense layers, initialised as ML-Agents does so that tuned learning rates carry over."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "swish": nn.SiLU,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
}


def dense(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """Weights from N(0, gain² / inputs), and biases of zero."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def value_heads(inputs: int, heads: int, width: int = 1) -> nn.Linear:
    """Several Xavier-uniform output layers of `width`, side by side in one."""
    layer = nn.Linear(inputs, heads * width)
    bound = math.sqrt(6 / (inputs + width))
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)
    return layer


def stack(sizes: Sequence[int], activation: str = "swish", gain: float = 1.0) -> nn.Sequential:
    """Dense layers from `sizes[0]` inputs onward, each followed by the activation."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        layers.extend([dense(inputs, outputs, gain), ACTIVATIONS[activation]()])
    return layers


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, elementwise_affine=False)
