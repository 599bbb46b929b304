"""Running standardisation of vector observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value
from tiltyard.specs import SensorSpec

LIMIT = 5.0  # standard deviations
MOST_ROWS_HELD = 4096


def _onnx(graph: OnnxOps, x: str, mean: Tensor, std: Tensor) -> str:
    scaled = graph.op("Div", graph.op("Sub", x, graph.weight(mean)), graph.weight(std))
    return graph.op("Clip", scaled, min=-LIMIT, max=LIMIT)


standardize = Primitive(
    torch=lambda x, mean, std: (x - mean).div_(std).clamp_(-LIMIT, LIMIT), onnx=_onnx
)


class Normalizer(Block):
    """clip((x - mean) / std, ±5), starting as if it had seen one row of mean 0 and variance 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # The statistics stay in float64 on the host: float32 loses the variance of large values.
        self.count = 1
        self._mean = np.zeros(size)
        self._squares = np.ones(size)  # summed squared deviations from the mean
        self._held: list[NDArray[Any]] = []
        self._rows_held = 0
        self._state: dict[str, Any] = {}
        self.register_buffer("mean", torch.zeros(size), persistent=False)
        self.register_buffer("std", torch.ones(size), persistent=False)
        self._publish()

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(standardize, x, self.mean, self.std)

    def observe(self, rows: NDArray[Any]) -> None:
        """Count `rows` in. They are held back while they are too few to move the statistics."""
        self._held.append(rows)
        self._rows_held += len(rows)
        if self._rows_held > min(self.count // 16, MOST_ROWS_HELD):
            batch = np.concatenate(self._held, dtype=np.float64)
            self._held, self._rows_held = [], 0
            self.count += len(batch)
            before = batch - self._mean
            self._mean += before.sum(axis=0) / self.count
            self._squares += (before * (batch - self._mean)).sum(axis=0)
            self._publish()

    def start_from(self, rows: NDArray[Any]) -> None:
        """Take these rows' own statistics, so that none of the first row's scale is left."""
        mean = rows.mean(axis=0, dtype=np.float64)
        least = 1e-5 * np.abs(mean) + 1e-8  # below which it would magnify rounding errors
        self.set(mean, np.maximum(rows.std(axis=0, dtype=np.float64), least), len(rows))

    def set(self, mean: NDArray[np.float64], std: NDArray[np.float64], count: int) -> None:
        """As if it had seen `count` such rows."""
        self.count, self._mean[:], self._squares[:] = count, mean, count * std**2
        self._publish()

    def get_extra_state(self) -> dict[str, Any]:
        return self._state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state is not self._state:
            self.count = state["count"]
            self._mean[:] = state["mean"].numpy()
            self._squares[:] = state["squares"].numpy()
            self._publish()
            self._state = state

    def _publish(self) -> None:
        mean, squares = torch.tensor(self._mean), torch.tensor(self._squares)
        # Replaced and never changed, so that it can be handed out as it is.
        self._state = {"count": self.count, "mean": mean, "squares": squares}
        self.mean.copy_(mean.float())
        self.std.copy_((squares / self.count).sqrt_().float())


class Normalizers(Block, nn.ModuleList):
    """One layer for each sensor: a `Normalizer` for vectors, if enabled, and nothing otherwise."""

    def __init__(self, sensors: Sequence[SensorSpec], enabled: bool) -> None:
        super().__init__(
            Normalizer(sensor.shape[0])
            if (enabled or sensor.normalize) and sensor.kind == "vector"
            else nn.Identity()
            for sensor in sensors
        )
        self.active = [(i, layer) for i, layer in enumerate(self) if isinstance(layer, Normalizer)]

    @property
    def statistics(self) -> tuple[dict[str, Any], ...]:
        return tuple(each.get_extra_state() for _, each in self.active)

    def load(self, statistics: Sequence[dict[str, Any]]) -> None:
        for (_, normalizer), state in zip(self.active, statistics, strict=True):
            normalizer.set_extra_state(state)

    def compute(self, ops: Ops, observations: Sequence[Value]) -> list[Value]:
        inputs = list(observations)
        for index, normalizer in self.active:
            inputs[index] = normalizer.compute(ops, inputs[index])
        return inputs

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        for index, normalizer in self.active:
            normalizer.observe(observations[index])

    def start_from(self, observations: Sequence[Tensor]) -> bool:
        """Fit those that have seen nothing yet. Returns whether there were any."""
        fresh = [(index, each) for index, each in self.active if each.count == 1]
        for index, normalizer in fresh:
            normalizer.start_from(observations[index].numpy(force=True))
        return bool(fresh)
