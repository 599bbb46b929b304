"""Made-up steps, for timing an update before there is any experience."""

import torch
from torch import Tensor

from tiltyard.specs import BehaviorSpec


class SyntheticBatch:
    """It leaves the run's own random numbers alone, and is the same on every device."""

    def __init__(self, spec: BehaviorSpec, rows: int, device: torch.device) -> None:
        self._generator, self._rows, self._device = torch.Generator().manual_seed(0), rows, device
        self.inputs = [self.normal(*sensor.input_shape) for sensor in spec.sensors]
        self.continuous = self.normal(spec.actions.continuous)
        self.discrete = torch.zeros(rows, len(spec.actions.branches), device=device).long()
        self.mask = torch.ones(rows, spec.actions.choices, device=device).bool()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self._rows, *shape, generator=self._generator).to(self._device)
