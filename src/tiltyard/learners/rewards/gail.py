"""Generative adversarial imitation (Ho and Ermon 2016), with Peng et al.'s (2018) bottleneck."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import softplus

from tiltyard.config.sections.rewards import GAILSettings, RewardSignalSettings
from tiltyard.experience.columns import move
from tiltyard.experience.demonstrations import Demonstrations
from tiltyard.learners.adam import Adam
from tiltyard.learners.losses import masked_mean
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.types import Metrics, Stateful
from tiltyard.networks.actor import Actor
from tiltyard.networks.body import StateEncoder
from tiltyard.networks.distribution import flat_actions, flat_size
from tiltyard.networks.layers import dense, value_heads
from tiltyard.specs import BehaviorSpec

PENALTY_WEIGHT = 10.0
CODE_SIZE = 128
INFORMATION_LIMIT = 0.5
BETA_RATE = 5e-4
_TINY = 1e-7


def imitation_reward(logit: Tensor) -> Tensor:
    """-ln(1 - D), kept finite. D is the chance that a step is the expert's."""
    return -(1 - (1 - _TINY) * logit.sigmoid()).log()


def discrimination_error(expert_logit: Tensor, policy_logit: Tensor) -> Tensor:
    """-ln D(expert) - ln(1 - D(policy)), for each pair of steps."""
    return softplus(-expert_logit) + softplus(policy_logit)


def slope_error(estimate: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """[steps]: (|gradient| - 1)², over all the inputs as one vector (Gulrajani et al. 2017)."""
    slopes = torch.autograd.grad(estimate.sum(), inputs, create_graph=True, materialize_grads=True)
    squares = torch.stack([slope.square().flatten(1).sum(dim=1) for slope in slopes]).sum(dim=0)
    return ((squares + _TINY).sqrt() - 1).square()


def code_information(expert_mean: Tensor, policy_mean: Tensor, std: Tensor) -> Tensor:
    """[steps]: the two codes' KL divergences from a standard normal, added."""
    means = 0.5 * (expert_mean.square() + policy_mean.square())
    return (means + std.square() - std.square().log() - 1).sum(dim=1)


class _Bottleneck(nn.Module):
    beta: Tensor  # the price of information, which rises while the code holds too much

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.mean = dense(inputs, CODE_SIZE, gain=0.1)
        self.std = nn.Parameter(torch.ones(CODE_SIZE))
        self.register_buffer("beta", torch.zeros(()))


class _Discriminator(nn.Module):
    """Its inputs are the observations and then, with `use_actions`, the action and the ending."""

    def __init__(self, spec: BehaviorSpec, settings: GAILSettings) -> None:
        super().__init__()
        self._sensors = len(spec.sensors)
        extra = flat_size(spec.actions) + 1 if settings.use_actions else 0
        self.encoder = StateEncoder(spec.sensors, settings.network_settings, extra)
        self.bottleneck = _Bottleneck(self.encoder.size) if settings.use_vail else None
        self.verdict = value_heads(CODE_SIZE if settings.use_vail else self.encoder.size, 1)
        self.verdict.weight.detach().mul_(0.2)

    def encode(self, inputs: Sequence[Tensor]) -> Tensor:
        code: Tensor = self.encoder(inputs[: self._sensors], *inputs[self._sensors :])
        return code if self.bottleneck is None else self.bottleneck.mean(code)

    def logit(self, code: Tensor) -> Tensor:
        return torch.squeeze(self.verdict(code), 1)


class GAIL:
    ends_with_episode = True

    def __init__(
        self,
        settings: GAILSettings,
        actor: Actor,
        demonstrations: Demonstrations,
        random: np.random.Generator,
    ) -> None:
        self.settings: RewardSignalSettings = settings
        self._rate, self._use_actions = settings.learning_rate, settings.use_actions
        self._branches, self._head = actor.spec.actions.branches, actor.head
        self._demonstrations, self._random = demonstrations, random
        self._device = actor.device
        self._network = _Discriminator(actor.spec, settings).to(self._device)
        self._optimizer = Adam({"discriminator": self._network})
        observations = demonstrations.examples.observations
        self._network.encoder.normalizers.observe([sensor.numpy() for sensor in observations])

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        """Only the expert feeds the normalisers, so they do not drift with the policy."""

    def reward(self, transitions: Transitions) -> Tensor:
        codes = (self._network.encode(self._of_policy(chunk)) for chunk in transitions.chunks())
        return imitation_reward(torch.cat([self._network.logit(code) for code in codes]))

    def learn(self, transitions: Transitions) -> Metrics:
        valid, bottleneck = transitions.valid, self._network.bottleneck
        policy, expert = self._of_policy(transitions), self._of_expert(len(transitions.now))
        between = [self._between(*pair) for pair in zip(policy, expert, strict=True)]
        codes = [self._network.encode(inputs) for inputs in (expert, policy, between)]
        of_expert, of_policy, of_between = (self._noisy_logit(code) for code in codes)

        error = masked_mean(discrimination_error(of_expert, of_policy), valid)
        penalty = PENALTY_WEIGHT * masked_mean(slope_error(of_between.sigmoid(), between), valid)
        loss = error + penalty
        metrics = {
            "Losses/GAIL Loss": error,
            "Policy/GAIL Grad Mag Loss": penalty,
            "Policy/GAIL Expert Estimate": masked_mean(of_expert.sigmoid(), valid),
            "Policy/GAIL Policy Estimate": masked_mean(of_policy.sigmoid(), valid),
        }
        if bottleneck is not None:
            information = masked_mean(code_information(codes[0], codes[1], bottleneck.std), valid)
            excess = information - INFORMATION_LIMIT
            loss = loss + bottleneck.beta * excess
            bottleneck.beta = (bottleneck.beta + BETA_RATE * excess.detach()).clamp(min=0)
            metrics |= {"Losses/GAIL KL Loss": information, "Policy/GAIL Beta": bottleneck.beta}
        self._optimizer.minimize(loss, self._rate)
        return {tag: value.detach() for tag, value in metrics.items()}

    def parts(self) -> dict[str, Stateful]:
        return {"discriminator": self._network, "optimizer": self._optimizer}

    def _of_policy(self, transitions: Transitions) -> list[Tensor]:
        continuous, discrete = transitions.actions()
        if (
            not self._head.tanh_actions
        ):  # Demonstrations hold what the game got, not the raw sample.
            continuous = (continuous / self._head.action_limit).clamp(-1, 1)
        ended = transitions.rows.terminated[transitions.then]
        return self._inputs(transitions.observed(transitions.now), continuous, discrete, ended)

    def _of_expert(self, count: int) -> list[Tensor]:
        steps = torch.from_numpy(self._random.integers(len(self._demonstrations), size=count))
        batch = self._demonstrations.take(steps, self._device)
        return self._inputs(batch.observations, batch.continuous, batch.discrete, batch.terminated)

    def _inputs(
        self, observations: list[Tensor], continuous: Tensor, discrete: Tensor, ended: Tensor
    ) -> list[Tensor]:
        inputs = [x / 255 if x.dtype == torch.uint8 else x for x in observations]
        if self._use_actions:
            inputs += [flat_actions(continuous, discrete, self._branches), ended[:, None].float()]
        return inputs

    def _between(self, policy: Tensor, expert: Tensor) -> Tensor:
        share = torch.from_numpy(self._random.random(policy.shape, np.float32))
        return policy.lerp(expert, move(share, self._device)).requires_grad_()

    def _noisy_logit(self, code: Tensor) -> Tensor:
        if self._network.bottleneck is not None:
            noise = torch.from_numpy(self._random.standard_normal(code.shape, np.float32))
            code = code + self._network.bottleneck.std * move(noise, self._device)
        return self._network.logit(code)
