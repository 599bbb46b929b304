"""What a learner sends to its collectors."""

import operator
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
        self._weights = Weights(0, torch.cat(self._pieces), self._normalizers.statistics)

    @property
    def weights(self) -> Weights:
        """The same object, for as long as nothing has changed."""
        if any(
            map(operator.is_not, now := self._normalizers.statistics, self._weights.normalizers)
        ):
            self._weights = self._weights._replace(normalizers=now)
        return self._weights

    def on_new_parameters(self) -> None:
        version, statistics = self._weights.version + 1, self._normalizers.statistics
        self._weights = Weights(version, torch.cat(self._pieces), statistics)
