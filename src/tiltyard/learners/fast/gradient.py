"""Differentiating a loss by its fast form where that proves right, and otherwise by autograd."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from tiltyard.learners.adam import Adam
from tiltyard.networks.ops.fast_ops import NoFastForm
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

Batch = TypeVar("Batch")
Report = dict[str, Tensor]

TOLERANCE = 1e-3  # of each parameter's gradient, by its norm
_LENGTH, _SEQUENCES = 4, 8


class Examples:
    """Made-up steps with masks and padding. They leave the run's own random numbers alone."""

    rows = _LENGTH * _SEQUENCES

    def __init__(self, spec: BehaviorSpec, memory_size: int, device: torch.device) -> None:
        self._generator, self._device = torch.Generator().manual_seed(0), device
        self.inputs = [self.normal(*sensor.shape) for sensor in spec.sensors]
        self.continuous = self.normal(spec.actions.continuous)
        scores = [self.normal(size) for size in spec.actions.branches]
        none = self.normal(0)
        self.discrete = torch.cat([none.long(), *(x.argmax(1, keepdim=True) for x in scores)], 1)
        allowed = ((x > -0.5) | (x == x.amax(1, keepdim=True)) for x in scores)
        self.mask = torch.cat([none.bool(), *allowed], 1)
        self.memory = self.normal(memory_size)[:_SEQUENCES]
        self.valid = (self.normal() > -1).float() if memory_size else None

    def normal(self, *shape: int, rows: int = rows) -> Tensor:
        return torch.randn(rows, *shape, generator=self._generator).to(self._device)


class Gradient(Generic[Batch]):
    """Calling it puts a batch's gradients into the optimisers, and returns what to report.

    `losses` gives a loss for each optimiser, and the report. It is the definition: `fast`, which
    builds an equivalent and a batch to try that on, is used only if the two agree.
    """

    def __init__(
        self,
        optimizers: Sequence[Adam],
        losses: Callable[[Batch], tuple[Sequence[Tensor], Report]],
        fast: Callable[[], tuple[Callable[[Batch], Report], Batch]] | None = None,
    ) -> None:
        self._optimizers, self._losses = optimizers, losses
        self.fast: Callable[[Batch], Report] | None = None
        try:
            if fast is not None:
                self._try(*fast())
        except NoFastForm:
            logger.debug("This network has no fast gradient, so it is left to autograd.")

    def __call__(self, batch: Batch) -> Report:
        if self.fast is not None:
            with torch.inference_mode():
                return self.fast(batch)
        losses, report = self._losses(batch)
        for optimizer, loss in zip(self._optimizers, losses, strict=True):
            optimizer.differentiate(loss)
        return {tag: value.detach() for tag, value in report.items()}

    def _try(self, fast: Callable[[Batch], Report], example: Batch) -> None:
        originals, generator = [], torch.Generator().manual_seed(0)
        for optimizer in self._optimizers:  # the zeros and ones of a new network would hide faults
            originals.append(weights := optimizer.weights.clone())
            optimizer.weights += 0.05 * torch.randn(len(weights), generator=generator).to(weights)
        expected = self._results(example)
        self.fast = fast
        found = self._results(example)
        for optimizer, weights in zip(self._optimizers, originals, strict=True):
            optimizer.weights.copy_(weights)
        for name, value in expected.items():
            if not (found[name] - value).norm() <= TOLERANCE * value.norm() + 1e-6:
                logger.warning(
                    "The fast gradient is wrong for %s, so training uses the slower autograd. This "
                    "is a defect in Tiltyard: please report it, with your network_settings.",
                    name,
                )
                self.fast = None
                return

    def _results(self, example: Batch) -> Report:
        for optimizer in self._optimizers:
            optimizer.gradient.fill_(torch.nan)  # so that one which is not written shows
        results = self(example)
        for optimizer in self._optimizers:
            results |= {name: each.clone() for name, each in optimizer.gradients.items()}
            optimizer.gradient.zero_()
        return results
