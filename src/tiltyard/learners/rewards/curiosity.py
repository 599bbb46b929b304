"""The intrinsic curiosity module (Pathak et al. 2017): a reward for outcomes that surprise."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tiltyard.config.sections.network import NetworkSettings
from tiltyard.config.sections.rewards import CuriositySettings, RewardSignalSettings
from tiltyard.learners.adam import Adam
from tiltyard.learners.losses import masked_mean
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Stateful
from tiltyard.networks.body import StateEncoder
from tiltyard.networks.distribution import flat_actions, flat_size
from tiltyard.networks.layers import stack, value_heads
from tiltyard.specs import BehaviorSpec

MODEL_WIDTH = 256
FORWARD_WEIGHT, INVERSE_WEIGHT = 2.0, 8.0


def surprise(predicted: Tensor, actual: Tensor) -> Tensor:
    """[steps]: half the squared distance between encodings of [steps, size]."""
    return 0.5 * (predicted - actual).square().sum(dim=1)


def inverse_error(
    guess: Tensor,  # [steps, flat_size] continuous values, then each branch's logits
    continuous: Tensor,  # [steps, continuous]
    discrete: Tensor,  # [steps, branches]
    branches: Sequence[int],
) -> Tensor:  # [steps]
    """Squared error summed over continuous values, plus cross-entropy summed over branches."""
    values, *logits = guess.split_with_sizes([continuous.shape[1], *branches], dim=1)
    error = (values - continuous).square().sum(dim=1)
    for index, branch in enumerate(logits):
        error = error + nn.functional.cross_entropy(branch, discrete[:, index], reduction="none")
    return error


class _Models(nn.Module):
    """The inverse model makes the encoder keep what the agent can affect, and drop the rest."""

    has_learned: Tensor

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings) -> None:
        super().__init__()
        self.encoder = StateEncoder(spec.sensors, settings)
        state, action = self.encoder.size, flat_size(spec.actions)
        self.next_state = stack([state + action, MODEL_WIDTH])
        self.next_state.append(value_heads(MODEL_WIDTH, 1, state))
        self.action = stack([2 * state, MODEL_WIDTH])
        self.action.append(value_heads(MODEL_WIDTH, 1, action))
        self.register_buffer("has_learned", torch.zeros(()))


class Curiosity:
    ends_with_episode = False

    def __init__(
        self, settings: CuriositySettings, spec: BehaviorSpec, device: torch.device
    ) -> None:
        self.settings: RewardSignalSettings = settings
        self._rate = settings.learning_rate
        self._branches = spec.actions.branches
        # So that a step pays at most 1 after `strength`.
        self._most = 1 / settings.strength if settings.strength > 0 else math.inf
        self._models = _Models(spec, settings.network_settings).to(device)
        self._optimizer = Adam({"models": self._models})

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        self._models.encoder.normalizers.observe(observations)

    def reward(self, transitions: Transitions) -> Tensor:
        errors = [self._surprise(chunk, *self._encode(chunk)) for chunk in transitions.chunks()]
        return torch.cat(errors).clamp(max=self._most) * self._models.has_learned

    def learn(self, transitions: Transitions) -> Metrics:
        before, after = self._encode(transitions)
        guess = self._models.action(torch.cat([before, after], dim=1))
        error = inverse_error(guess, *transitions.actions(), self._branches)
        inverse = masked_mean(error, transitions.valid)
        forward = masked_mean(self._surprise(transitions, before, after), transitions.valid)
        self._optimizer.minimize(FORWARD_WEIGHT * forward + INVERSE_WEIGHT * inverse, self._rate)
        self._models.has_learned.fill_(1)
        return {
            "Losses/Curiosity Forward Loss": forward.detach(),
            "Losses/Curiosity Inverse Loss": inverse.detach(),
        }

    def parts(self) -> dict[str, Stateful]:
        return {"models": self._models, "optimizer": self._optimizer}

    def _encode(self, transitions: Transitions) -> tuple[Tensor, ...]:
        """Before and after the step, in one pass."""
        both = transitions.observed(torch.cat([transitions.now, transitions.then]))
        return torch.chunk(self._models.encoder(both), 2)

    def _surprise(self, transitions: Transitions, before: Tensor, after: Tensor) -> Tensor:
        action = flat_actions(*transitions.actions(), self._branches)
        return surprise(self._models.next_state(torch.cat([before, action], dim=1)), after)
