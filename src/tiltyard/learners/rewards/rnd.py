"""Random network distillation (Burda et al. 2018): a reward for unfamiliar observations."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.config.sections.rewards import RewardSignalSettings, RNDSettings
from tiltyard.learners.adam import Adam
from tiltyard.learners.losses import masked_mean
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Stateful
from tiltyard.networks.body import StateEncoder
from tiltyard.specs import BehaviorSpec


def novelty(predicted: Tensor, target: Tensor) -> Tensor:
    """[steps]: the squared distance between encodings of [steps, size]."""
    return (predicted - target).square().sum(dim=1)


class RND:
    """A predictor learns to copy a frozen random network, and fails where it has seldom been."""

    ends_with_episode = False

    def __init__(self, settings: RNDSettings, spec: BehaviorSpec, device: torch.device) -> None:
        self.settings: RewardSignalSettings = settings
        self._rate = settings.learning_rate
        shape = spec.sensors, settings.network_settings
        self._predictor = StateEncoder(*shape).to(device)
        self._target = StateEncoder(*shape).to(device).requires_grad_(False)
        self._target.normalizers = self._predictor.normalizers
        self._optimizer = Adam({"predictor": self._predictor})

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        self._predictor.normalizers.observe(observations)

    def reward(self, transitions: Transitions) -> Tensor:
        return torch.cat([self._novelty(chunk) for chunk in transitions.chunks()])

    def learn(self, transitions: Transitions) -> Metrics:
        loss = masked_mean(self._novelty(transitions), transitions.valid)
        self._optimizer.minimize(loss, self._rate)
        return {"Losses/RND Loss": loss.detach()}

    def parts(self) -> dict[str, Stateful]:
        return {"predictor": self._predictor, "target": self._target, "optimizer": self._optimizer}

    def _novelty(self, transitions: Transitions) -> Tensor:
        observations = transitions.observed(transitions.now)
        return novelty(self._predictor(observations), self._target(observations))
