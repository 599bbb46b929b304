"""What a learner sends to its collectors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tiltyard.networks.actor import Actor


class Weights(NamedTuple):
    """A snapshot of an actor. Nothing in it is changed afterwards."""

    version: int  # of the parameters
    parameters: Tensor  # end to end in one vector
    normalizers: tuple[dict[str, Any], ...]  # their statistics, which also move between updates


class Publisher:
    """Takes snapshots of an actor whose parameters have reached their last place in memory."""

    def __init__(self, actor: Actor) -> None:
        self._normalizers = actor.normalizers
        self._pieces = [each.detach().view(-1) for each in actor.parameters()]
        self._version, self._parameters = 0, torch.cat(self._pieces)

    @property
    def weights(self) -> Weights:
        return Weights(self._version, self._parameters, self._normalizers.statistics)

    def on_new_parameters(self) -> None:
        self._version, self._parameters = self._version + 1, torch.cat(self._pieces)
