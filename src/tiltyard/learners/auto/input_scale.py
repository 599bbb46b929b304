"""Updating the observations' statistics without moving the networks that rely on them.

Otherwise each new mean shifts the policy, the agent's states follow, and so does the next mean. No
reward opposes that drift until a game that was mastered is lost again.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from numpy.typing import NDArray
from torch import nn

from tiltyard.networks.body import Body
from tiltyard.networks.normalizer import Normalizers


@torch.no_grad()
def follow_inputs(
    normalizers: Normalizers, observations: Sequence[NDArray[Any]], *networks: nn.Module
) -> None:
    """Observe, and undo the change in the first dense layer of each body.

    A wider spread is not undone, since a value that was constant would get huge weights.
    """
    bodies = [x for each in networks for x in each.modules() if isinstance(x, Body) and x.layers]
    for index, normalizer in normalizers.active:
        mean, std = normalizer.mean.clone(), normalizer.std.clone()
        normalizer.observe(observations[index])
        for body in bodies:
            if columns := body.senses.columns.get(index):
                layer = cast(nn.Linear, body.layers[0])
                weight = layer.weight[:, columns].mul_((normalizer.std / std).clamp_(max=1))
                layer.bias.addmv_(weight, (normalizer.mean - mean) / normalizer.std)
