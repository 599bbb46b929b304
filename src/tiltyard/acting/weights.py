"""What a learner sends to its collectors."""

import operator
from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tiltyard.networks.actor import Actor


class Weights(NamedTuple):
    """A snapshot of an actor. Nothing in it is changed afterwards."""

    version: int  # of the parameters
    parameters: Tensor  # end to end in one vector. Empty for a receiver that has this version
    normalizers: tuple[dict[str, Any], ...]  # their statistics, which also move between updates


class Publisher:
    """Takes snapshots of an actor whose parameters have reached their last place in memory."""

    def __init__(self, actor: Actor) -> None:
        self._normalizers = actor.normalizers
        self._pieces = [each.detach().view(-1) for each in actor.parameters()]
        self._weights = Weights(0, torch.cat(self._pieces), self._normalizers.statistics)
        self._lent: dict[int, Weights] = {}  # by version
        self._played = Counter[int]()  # steps by version, since the parameters last changed

    @property
    def weights(self) -> Weights:
        """The same object, for as long as nothing has changed."""
        if any(
            map(operator.is_not, now := self._normalizers.statistics, self._weights.normalizers)
        ):
            self._weights = self._weights._replace(normalizers=now)
        return self._weights

    @property
    def most_played(self) -> Weights:
        """Since the parameters last changed. Those that were lent may be older than that."""
        return self._lent[self._played.most_common(1)[0][0]] if self._played else self.weights

    def lend(self) -> Weights:
        """`weights` on the CPU, for collectors in other processes."""
        weights = self.weights
        lent = self._lent.get(weights.version)
        if not lent or lent.normalizers is not weights.normalizers:
            lent = weights._replace(parameters=(lent or weights).parameters.cpu())
            self._lent[weights.version] = lent
        return lent

    def on_played(self, version: int, steps: int) -> None:
        if version in self._lent:
            self._played[version] += steps

    def on_new_parameters(self) -> None:
        if self._played:
            oldest = min(self._played)
            self._lent = {k: each for k, each in self._lent.items() if k >= oldest}
            self._played.clear()
        version, statistics = self._weights.version + 1, self._normalizers.statistics
        self._weights = Weights(version, torch.cat(self._pieces), statistics)
