"""Weakening a policy by errors in its last layer, so that it misjudges situations.

Noise in the actions would be drawn anew at each decision, and the agent would twitch. An error in
the weights lasts as long as the situation does (Plappert et al. 2018).
"""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tiltyard.networks.actor import Actor
from tiltyard.networks.ops.primitive import torch_ops
from tiltyard.transfer.teacher_steps import TeacherSteps

_STEADINESS = 30.0  # what an error's change between two decisions costs, relative to its size
_TINY = 1e-12


class Features:
    """What the actor's last layer reads during play."""

    @torch.no_grad()
    def __init__(self, actor: Actor, examples: TeacherSteps) -> None:
        lengths, memory = examples.lengths.tolist(), torch.zeros(1, actor.body.memory_size)
        sensors = [
            torch.from_numpy(each).split_with_sizes(lengths) for each in examples.observations
        ]
        episodes = [
            actor.body.compute(torch_ops, actor.normalizers(seen), memory)[0].double()
            for seen in zip(*sensors, strict=True)
        ]
        self.values = torch.cat(episodes)  # [rows, size]
        self.mean = self.values.mean(dim=0)
        self._centred = centred = self.values - self.mean
        changes = torch.cat([each.diff(dim=0) for each in episodes])
        spread = centred.T @ centred
        ridge = (spread.trace() / len(spread) + _TINY) * torch.eye(len(spread))
        self._cost = spread + _STEADINESS * changes.T @ changes + ridge

    def slow_weights(self, count: int, random: np.random.Generator) -> Tensor:
        """[count, size]: random ones, whose outputs change little from one decision to the next.

        They are a ridge regression on white noise, with a penalty on those changes.
        """
        noise = torch.from_numpy(random.standard_normal((len(self.values), count)))
        weights: Tensor = torch.linalg.solve(self._cost, self._centred.T @ noise).T
        return weights


class Mistakes:
    """One random set of errors, `size` times as large as the outputs that they disturb.

    `habit` is the share of their variance that is the same in every situation.
    """

    @torch.no_grad()
    def __init__(
        self,
        actor: Actor,
        features: Features,
        random: np.random.Generator,
        habit: float,
        size: float,
    ) -> None:
        self._actor, self._errors = actor, []
        for weight, bias, is_choice in _heads(actor):
            slopes = features.slow_weights(len(bias), random)
            constant = torch.from_numpy(random.standard_normal(len(bias)))
            right = features.values @ weight.double().T + bias
            # Where effort costs, only actions as large as random ones score as badly.
            least = (
                0.0 if is_choice else 1.0 if actor.head.tanh_actions else actor.head.action_limit
            )
            wanted = size * max(_size(right, is_choice), least)
            varying = (features.values - features.mean) @ slopes.T
            slopes *= math.sqrt(1 - habit) * wanted / _size(varying, is_choice)
            constant *= math.sqrt(habit) * wanted / _size(constant[None], is_choice)
            self._errors.append((slopes, constant - slopes @ features.mean))

    @torch.no_grad()
    def actor(self, amount: float, sharpness: float = 1.0) -> Actor:
        """At 0 it is the original. At 0.5 only errors are left, and at 1 it does the opposite.

        So on the way it passes random play's score, even where any steady habit would beat that.
        The logits are multiplied by `sharpness`.
        """
        actor, angle = copy.deepcopy(self._actor), math.pi * amount
        for (*parameters, is_choice), errors in zip(_heads(actor), self._errors, strict=True):
            for parameter, error in zip(parameters, errors, strict=True):
                parameter.copy_(math.cos(angle) * parameter + math.sin(angle) * error)
                parameter.mul_(sharpness if is_choice else 1.0)
        return actor


def _heads(actor: Actor) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """The weights and biases of the continuous actions and of each branch, which are choices."""
    if actor.mean is not None:
        yield actor.mean.weight, actor.mean.bias, False
    if actor.logits is not None:
        for span in actor.spec.actions.spans:
            yield actor.logits.weight[span], actor.logits.bias[span], True


def _size(outputs: Tensor, is_choice: bool) -> float:
    """The root mean square of [rows, outputs]. Among choices, only differences count."""
    if is_choice:
        outputs = outputs - outputs.mean(dim=1, keepdim=True)
    return float(outputs.square().mean().sqrt()) + _TINY
