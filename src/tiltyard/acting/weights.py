"""What a learner sends to its collectors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tiltyard.networks.actor import Actor


class Weights(NamedTuple):
    """A snapshot of an actor. Nothing in it is changed afterwards."""

    version: int  # of the parameters
    parameters: Tensor  # end to end in one vector
    normalizers: tuple[dict[str, Any], ...]  # their statistics, which also move between updates

    @classmethod
    def of(cls, actor: Actor, version: int) -> "Weights":
        with torch.no_grad():
            parameters = nn.utils.parameters_to_vector(actor.parameters())
        return cls(version, parameters, actor.normalizers.statistics)
