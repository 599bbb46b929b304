"""A bonus for unfamiliar observations, which lasts only while the game has said too little."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.envs.environment import Steps
from tiltyard.learners.auto.state import PlainState
from tiltyard.learners.losses import standardized
from tiltyard.networks.normalizer import Normalizers

_ENOUGH_EVENTS = 100
_LONGEST_WAIT = 4_000  # mean steps between events, up to which they are enough to learn from


class Novelty(PlainState):
    """An event is what a policy could learn from: a reward other than the usual one, or the end
    of an episode whose steps are not free. The bonus fades as they come in.

    There is none while they are frequent, since it would lead the agent away from them for good.
    """

    saved = ("steps", "events", "usual")

    def __init__(self, normalizers: Normalizers, strength: float) -> None:
        self._normalizers, self._strength = normalizers, strength * bool(normalizers.active)
        self.steps = self.events = 0
        self.usual: tuple[float, ...] = ()  # the median of the first rewards, once they are in

    @property
    def weight(self) -> float:
        are_rare = self.steps >= _LONGEST_WAIT * self.events
        return self._strength * are_rare * max(1 - self.events / _ENOUGH_EVENTS, 0.0)

    def end(self) -> None:
        self.events = _ENOUGH_EVENTS

    def follow(self, steps: Steps, acted: NDArray[np.bool_]) -> None:
        if self.events < _ENOUGH_EVENTS and len(rewards := steps.total_reward[acted]):
            self.usual = (usual,) = self.usual or (float(np.sort(rewards)[len(rewards) // 2]),)
            events = (rewards != usual) | (steps.terminated[acted] & (usual != 0))
            self.steps += len(rewards)
            self.events += int(np.count_nonzero(events))

    def bonus(self, observations: Sequence[Tensor]) -> Tensor:
        """[rows], standardised: how many standard deviations vectors are from their mean.

        For one-hot values, that is one over the root of how often each was seen.
        """
        distances = [
            # A value that was never seen counts as if it had been seen once.
            ((observations[index] - each.mean) / each.std).square_().clamp_(max=each.count)
            for index, each in self._normalizers.active
        ]
        return standardized(torch.cat(distances, dim=1).mean(dim=1).sqrt_())
