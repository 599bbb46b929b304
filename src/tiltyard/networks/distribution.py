"""The distribution over actions: independent Gaussians, and a categorical for each branch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from tiltyard.networks.ops.basic import join
from tiltyard.specs import ActionSpec

FORBIDDEN = -1e8  # the logit of a masked choice
LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(slots=True)
class ActionDistribution:
    mean: Tensor  # [rows, continuous]
    log_std: Tensor  # [rows, continuous]
    branches: list[Tensor]  # [rows, choices] log-probabilities, for each branch

    @classmethod
    def from_heads(cls, spec: ActionSpec, mean: Tensor, log_std: Tensor, logits: Tensor) -> Self:
        """`logits` are masked. The heads for a kind of action that `spec` lacks are ignored."""
        if not spec.continuous:
            mean = log_std = logits.new_empty(len(logits), 0)
        branches = logits.split_with_sizes(spec.branches, dim=1) if spec.branches else ()
        return cls(mean, log_std, [branch.log_softmax(dim=1) for branch in branches])

    @classmethod
    def from_packed(cls, spec: ActionSpec, packed: Tensor) -> Self:
        """From means, log standard deviations and masked logits, side by side in each row."""
        sizes = [spec.continuous, spec.continuous, *spec.branches]
        mean, log_std, *branches = packed.split_with_sizes(sizes, dim=1)
        return cls(mean, log_std, [branch.log_softmax(dim=1) for branch in branches])

    def log_prob(self, continuous: Tensor, discrete: Tensor) -> Tensor:
        """[rows, continuous + branches]: one for each component, not their sum."""
        parts = [branch.gather(1, discrete[:, i : i + 1]) for i, branch in enumerate(self.branches)]
        if continuous.shape[1]:
            deviation = (continuous - self.mean) * (-self.log_std).exp()
            parts.insert(0, -0.5 * deviation.square() - self.log_std - LOG_SQRT_TWO_PI)
        return join(*parts)

    def branch_entropies(self) -> list[Tensor]:
        """[rows] for each branch."""
        return [-(branch.exp() * branch).sum(dim=1) for branch in self.branches]

    def entropy(self) -> Tensor:
        """[rows]: the *mean* over continuous values plus the *sum* over branches.

        The mean is ML-Agents' convention, and tuned values of `beta` depend on it.
        """
        terms = self.branch_entropies()
        if self.mean.shape[1]:
            terms.append(self.log_std.mean(dim=1) + (0.5 + LOG_SQRT_TWO_PI))
        return sum(terms[1:], terms[0])

    def divergence_from(self, target: "ActionDistribution") -> Tensor:
        """[rows]: KL(target, self). No gradient reaches the target."""
        pairs = zip(self.branches, (each.detach() for each in target.branches), strict=True)
        terms = [(wanted.exp() * (wanted - ours)).sum(dim=1) for ours, wanted in pairs]
        if self.mean.shape[1]:
            log_ratio = target.log_std.detach() - self.log_std
            gap = (target.mean.detach() - self.mean) * (-self.log_std).exp()
            terms.append((((2 * log_ratio).expm1() + gap.square()) / 2 - log_ratio).sum(dim=1))
        return sum(terms[1:], terms[0])

    def squashed_sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """tanh(mean + std * noise), and its joint log-density, [rows]. Both carry gradients."""
        raw = self.mean + self.log_std.exp() * noise
        # log(1 - tanh²), in a form that stays finite where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - raw - torch.nn.functional.softplus(-2 * raw))
        log_density = -0.5 * noise.square() - self.log_std - LOG_SQRT_TWO_PI - log_slope
        return raw.tanh(), log_density.sum(dim=1)


def packed_size(spec: ActionSpec) -> int:
    return 2 * spec.continuous + spec.choices


def flat_size(actions: ActionSpec) -> int:
    return actions.continuous + actions.choices


def flat_actions(continuous: Tensor, discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """[rows, flat_size]: the continuous values, then each choice as a one-hot vector."""
    choices = (
        discrete[:, index, None] == torch.arange(size, device=discrete.device)
        for index, size in enumerate(branches)
    )
    return join(continuous, *(choice.float() for choice in choices))
