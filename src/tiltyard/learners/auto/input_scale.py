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
    for index, normalizer in normalizers.active:
        readers = [(each.layer, each.columns[index]) for each in inputs if index in each.columns]
        mean, std = normalizer.mean.clone(), normalizer.std.clone()
        normalizer.observe(observations[index])
        if any(isinstance(layer, HyperLayer) for layer, _ in readers):
            # Its weights vary with the goal and its bias does not, so nothing can undo a new mean.
            centre, spread = (x.double().numpy(force=True) for x in (mean, normalizer.std))
            normalizer.set(centre, spread, normalizer.count)
        gain = (normalizer.std / std).clamp_(max=1)
        shift = (normalizer.mean - mean) / normalizer.std
        for layer, columns in readers:
            if isinstance(layer, HyperLayer):
                layer.scale_inputs(columns, gain)
            else:
                layer.bias.addmv_(layer.weight[:, columns].mul_(gain), shift)
