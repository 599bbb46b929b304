"""Muon (Jordan et al. 2024): a matrix steps equally far along each direction of its gradient."""

import math

import torch
from torch import Tensor

from tiltyard.learners.adam import Adam

_LEAST_SIDE = 16  # of a matrix. That leaves most first and last layers to Adam
_MOMENTUM = 0.95
_ADAMS_STEP = 0.2  # its usual size for each weight, so that one learning rate serves both
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def orthogonalized(matrix: Tensor) -> Tensor:
    """With all its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.t()).t()
    x: Tensor = matrix / matrix.norm().clamp(min=1e-20)
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.t()
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """Takes an `Adam`'s matrices over, and leaves it the other parameters.

    Its momentum is not saved, since each update starts with none.
    """

    def __init__(self, adam: Adam, bfloat16: bool) -> None:
        self._adam, self._dtype = adam, torch.bfloat16 if bfloat16 else torch.float32
        weights = adam.views(adam.weights)
        self._matrices = [
            (weights[name].flatten(1), gradient.flatten(1), torch.zeros_like(gradient.flatten(1)))
            for name, gradient in adam.gradients.items()
            if gradient.dim() > 1 and min(gradient.flatten(1).shape) >= _LEAST_SIDE
        ]

    def step(self, learning_rate: float) -> None:
        for weight, gradient, momentum in self._matrices:
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            direction = orthogonalized(gradient.lerp(momentum, _MOMENTUM).to(self._dtype))
            size = _ADAMS_STEP * math.sqrt(max(weight.shape))
            weight.sub_(direction.float().mul_(learning_rate * size))
            gradient.zero_()
        self._adam.step(learning_rate)

    def forget(self) -> None:
        for _, _, momentum in self._matrices:
            momentum.zero_()
