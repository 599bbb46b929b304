"""Updating the observations' statistics without moving the networks that rely on them.

Otherwise each new mean shifts the policy, the agent's states follow, and so does the next mean. No
reward opposes that drift until a game that was mastered is lost again.
"""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from tiltyard.networks.body import input_layers
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.normalizer import Normalizers


@torch.no_grad()
def update_normalizers(
    normalizers: Normalizers, observations: Sequence[NDArray[Any]], *networks: nn.Module
) -> None:
    """Observe, and undo the change in every layer that reads those sensors.

    A wider spread is not undone, since a value that was constant would get huge weights.
    """
    inputs = list(input_layers(*networks))
    first_layers = [each for each in inputs if each.reads in ("sensor", "flattened")]
    for index, normalizer in normalizers.active:
        # A vector is its own encoding. Only an encoder's first layer reads any other sensor.
        direct = inputs if (index, normalizer) in normalizers.vectors else first_layers
        readers = [(each.layer, each.columns[index]) for each in direct if index in each.columns]
        mean, std = normalizer.mean.clone(), normalizer.std.clone()
        normalizer.observe(observations[index])
        if not all(_can_undo_shift(layer) for layer, _ in readers):
            centre, spread = (x.double().numpy(force=True) for x in (mean, normalizer.std))
            normalizer.set(centre, spread, normalizer.count)
        gain = (normalizer.std / std).clamp_(max=1)
        shift = (normalizer.mean - mean) * normalizer.spread / normalizer.std
        for layer, columns in readers:
            if isinstance(layer, HyperLayer):
                layer.scale_inputs(columns, gain)
            else:
                # With the values last, whether each has one weight, a kernel or a whole channel.
                weight = layer.weight[:, columns].unflatten(1, (len(gain), -1)).movedim(1, -1)
                layer.bias.addmv_(weight.mul_(gain).flatten(1, -2).sum(dim=1), shift)


def _can_undo_shift(layer: nn.Module) -> bool:
    """A bias cannot follow weights that vary with the goal, or a kernel that overlaps padding."""
    return not (isinstance(layer, HyperLayer) or any(getattr(layer, "padding", ())))
