"""How many threads an update is worth."""

from typing import Any

import torch

from tiltyard.networks.actor import Actor
from tiltyard.networks.ops.primitive import Primitive, Value
from tiltyard.networks.ops.products import convolve, linear

# Multiply-adds in a minibatch's forward pass. With less, a thread gains little on an idle machine,
# and on a busy one the others spend longer waiting for it than working.
_WORK_PER_THREAD = 100_000_000


def threads_for(work: int, most: int) -> int:
    """It follows from the network and not from the machine's load, so a seeded run repeats."""
    return max(min(work // _WORK_PER_THREAD, most), 1)


@torch.no_grad()
def multiply_adds(actor: Actor) -> int:
    """Of its dense layers, convolutions and memory, for one row."""
    total = sum(x.numel() for x in actor.body.memory.parameters()) if actor.body.memory else 0

    def counting(primitive: Primitive, /, *arguments: Any) -> Value:
        nonlocal total
        result = primitive.torch(*arguments)
        if primitive in (linear, convolve):
            total += result.numel() * arguments[1][0].numel()
        return result

    spec, device = actor.spec, actor.device
    inputs = [torch.ones(1, *sensor.input_shape, device=device) for sensor in spec.sensors]
    actor.body.compute(counting, inputs, torch.zeros(1, actor.body.memory_size, device=device))
    return total
