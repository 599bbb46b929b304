"""Off-policy critics with batch normalisation and weight rows of length 1 (Palenicek et al. 2025).

Only a critic's own loss normalises by its batch. The actor's loss uses the latest such batch's
statistics, and a target critic follows those as it follows the weights. So the next states need not
share a batch with the present ones, which would double the work.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from tiltyard.networks.critics import QNetwork
from tiltyard.networks.layer_norm import EPSILON, LayerNorm
from tiltyard.networks.ops.primitive import Block, Ops, Value


class BatchNorm(Block):
    """It has no ONNX form, since no model that ships has it."""

    statistics: Tensor  # [2, width]: means, and one over the standard deviations

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("statistics", torch.stack([torch.zeros(width), torch.ones(width)]))
        self.is_measuring = False

    def compute(self, ops: Ops, x: Value) -> Value:
        if self.is_measuring:
            settings = None, None, True, 0.0, EPSILON  # with no running averages
            y, *found = torch.native_batch_norm(x, self.weight, self.bias, *settings)
            self.statistics.copy_(torch.stack(found).detach())
            return y
        gain = self.weight * self.statistics[1]
        return torch.addcmul(self.bias - self.statistics[0] * gain, x, gain)


class NormalizedLayers:
    """Puts batch normalisation in place of the layer normalisation in some critics."""

    def __init__(self, critics: Sequence[QNetwork]) -> None:
        self._dense: list[nn.Linear] = []
        self._heads = [each.heads for each in critics]
        self._norms: list[BatchNorm] = []
        for critic in critics:
            for index, layer in enumerate(chain := critic.body.layers):
                if isinstance(layer, nn.Linear) and isinstance(chain[index + 1], LayerNorm):
                    chain[index + 1] = norm = BatchNorm(layer.out_features)
                    self._dense.append(layer)
                    self._norms.append(norm)
            nn.init.normal_(critic.heads.weight)
        self.rescale_rows()

    @contextmanager
    def measuring(self) -> Iterator[None]:
        for norm in self._norms:
            norm.is_measuring = True
        try:
            yield
        finally:
            for norm in self._norms:
                norm.is_measuring = False

    @torch.no_grad()
    def rescale_rows(self) -> None:
        """A longer row has in effect a lower rate, and in the heads it makes a critic too sure."""
        for layer in (*self._dense, *self._heads):
            layer.weight.div_(layer.weight.norm(dim=1, keepdim=True))
        for layer in self._dense:
            layer.bias.zero_()  # its gradient is only rounding error, which Adam would follow
