"""The mathematics of soft actor-critic, for continuous, discrete and hybrid actions.

Q values are [steps, signals, choices], or [steps, signals, 1] without discrete actions. Entropies
and temperatures have one column for each branch, then one for all continuous values together.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tiltyard.specs import ActionSpec


class SACBatch(NamedTuple):
    """Time-major sequences. Without memory, each is one step long."""

    inputs: list[Tensor]  # [steps + sequences, ...] normalised, with each sequence's last successor
    mask: Tensor  # [steps, choices]
    continuous: Tensor  # [steps, continuous]
    discrete: Tensor  # [steps, branches]
    reward: Tensor  # [steps, signals]
    discount: Tensor  # [steps, signals] 0 after a termination
    noise: Tensor  # [steps, continuous] for fresh samples
    memory: Tensor  # [sequences, size] the actor's
    critic_memory: Tensor  # [sequences, 3 * size]
    valid: Tensor | None  # [steps] 0.0 for padding


def target_entropies(spec: ActionSpec) -> list[float]:
    continuous = [-float(spec.continuous)] if spec.continuous else []
    return [0.2 * math.log(size) for size in spec.branches] + continuous


def entropy_weights(spec: ActionSpec) -> list[float]:
    """Branches are averaged, and the continuous term counts in full."""
    return [1 / len(spec.branches) for _ in spec.branches] + [1.0] * bool(spec.continuous)


def chosen_value(q: Tensor, discrete: Tensor, offsets: Tensor) -> Tensor:
    """[steps, signals]: the choices' values, averaged over branches that start at `offsets`."""
    if not discrete.shape[1]:
        return q.squeeze(2)
    return q.gather(2, (discrete + offsets).unsqueeze(1).expand(-1, q.shape[1], -1)).mean(dim=2)


def expected_value(q: Tensor, branches: Sequence[Tensor]) -> Tensor:
    """[steps, signals]: the value under the branches' log-probabilities, averaged over branches."""
    if not branches:
        return q.squeeze(2)
    probabilities = torch.cat(list(branches), dim=1).exp()
    return (q * probabilities.unsqueeze(1)).sum(dim=2) / len(branches)


def policy_objective(spec: ActionSpec, value: Tensor, entropy: Tensor, alpha: Tensor) -> Tensor:
    """[steps]: what the actor maximises, given `expected_value` and detached temperatures.

    ML-Agents sums the branches' objectives, and for hybrid actions adds a continuous objective
    with the same sum of values again. That sets the scale of tuned temperatures, so it is kept.
    """
    branches = len(spec.branches)
    counted = max(branches * (2 if spec.continuous else 1), 1)
    return counted * value.mean(dim=1) + entropy @ alpha
