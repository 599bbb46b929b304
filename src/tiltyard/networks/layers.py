"""Dense layers, initialised as ML-Agents does so that tuned learning rates carry over."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn

from tiltyard.config.files.limits import MAX_WEIGHTS, too_many_weights
from tiltyard.errors import ConfigError

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "swish": nn.SiLU,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
}


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Refuses before it allocates, since sensors and goals can multiply a modest setting."""
    if inputs * outputs > MAX_WEIGHTS:
        raise ConfigError(
            f"With this game's sensors, one layer {too_many_weights(inputs * outputs)} Lower "
            "hidden_units, make the sensors smaller or, if one is a goal, set "
            "goal_conditioning_type to none."
        )
    return nn.Linear(inputs, outputs)


def dense(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """Weights from N(0, gain² / inputs), and biases of zero."""
    layer = linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def value_heads(inputs: int, heads: int, width: int = 1) -> nn.Linear:
    """Several Xavier-uniform output layers of `width`, side by side in one."""
    layer = linear(inputs, heads * width)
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
