"""PopArt (van Hasselt et al. 2016): a critic learns standardised returns, whatever their size."""

import torch
from torch import Tensor, nn

_LEAST_RATE = 0.1
_LEAST_SPREAD = 1e-12


class ValueScale(nn.Module):
    """When the statistics move, the critic's last layer moves so that its values stay the same."""

    mean: Tensor
    std: Tensor
    updates: Tensor

    def __init__(self, heads: nn.Linear) -> None:
        super().__init__()
        self._heads = heads.weight, heads.bias
        for parameter in self._heads:  # or the first targets would have the scale of its noise
            nn.init.zeros_(parameter)
        self.register_buffer("mean", torch.zeros_like(heads.bias))
        self.register_buffer("std", torch.ones_like(heads.bias))
        self.register_buffer("updates", heads.bias.new_zeros(()))

    def standardize(self, returns: Tensor) -> Tensor:
        return (returns - self.mean) / self.std

    def restore(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.mean, values, self.std)

    @torch.no_grad()
    def update(self, returns: Tensor) -> None:
        """`returns` is [steps, heads]."""
        self.updates += 1
        rate = self.updates.reciprocal().clamp_(min=_LEAST_RATE)
        shift = returns.mean(dim=0) - self.mean
        variance = self.std.square().lerp(returns.var(dim=0, correction=0), rate)
        mean = self.mean + rate * shift
        std = (variance + rate * (1 - rate) * shift.square()).sqrt_()
        std = std.maximum(1e-4 * mean.abs()).clamp_(min=_LEAST_SPREAD)
        if self.updates > 1:  # the first values say nothing, and the mean is a better guess
            weight, bias = self._heads
            weight *= (self.std / std)[:, None]
            bias.copy_((self.restore(bias) - mean) / std)
        self.mean.copy_(mean)
        self.std.copy_(std)
