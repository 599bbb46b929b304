"""Running standardisation of observations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tiltyard.networks.attention import is_padding
from tiltyard.networks.ops.basic import concat_features, reshape
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value, torch_ops
from tiltyard.networks.vision import channels_last
from tiltyard.specs import SensorSpec

LIMIT = 5.0  # standard deviations
MOST_ROWS_HELD = 4096
_ZERO = 1e-30  # an entity whose squares sum to less is padding, so that tiny units are not
_PIXELS = 16  # that are sampled from each frame
_GOLDEN = (math.sqrt(5) - 1) / 2  # whose multiples cover the range from 0 to 1 evenly


def _onnx(graph: OnnxOps, x: str, mean: Tensor, std: Tensor) -> str:
    scaled = graph.op("Div", graph.op("Sub", x, graph.weight(mean)), graph.weight(std))
    return graph.op("Clip", scaled, min=-LIMIT, max=LIMIT)


standardize = Primitive(
    torch=lambda x, mean, std: (x - mean).div_(std).clamp_(-LIMIT, LIMIT), onnx=_onnx
)


def _flagged(entities: Tensor, absent: Tensor, _: int) -> Tensor:
    present = (1 - absent).unsqueeze(2)
    return torch.cat([entities * present, present], dim=2)


def _flagged_onnx(graph: OnnxOps, entities: str, absent: str, count: int) -> Value:
    present = graph.reshape(graph.op("Sub", 1.0, absent), count, 1)
    return graph(concat_features, graph.op("Mul", entities, present), present)


def _by_channel(image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    image = channels_last(image)
    # Repeated along a line of pixels, since torch is slow to broadcast over so few channels.
    gain, offset = (x.repeat(image.shape[3], 1).T[:, None] for x in (weight.diagonal(), bias))
    if image.dtype != torch.uint8:
        return torch.addcmul(offset, image, gain)
    return torch.addcmul(offset, floats := image.float(), gain / 255, out=floats)


def _by_channel_onnx(graph: OnnxOps, image: str, weight: Tensor, bias: Tensor) -> str:
    # A convolution, since Unity's engines are known to agree on where its channels are.
    stored = graph.weight(weight[..., None, None]), graph.weight(bias)
    window = {"kernel_shape": [1, 1], "pads": [0] * 4, "strides": [1, 1]}
    return graph.op("Conv", image, *stored, dilations=[1, 1], group=1, **window)


flagged = Primitive(torch=_flagged, onnx=_flagged_onnx)
by_channel = Primitive(torch=_by_channel, onnx=_by_channel_onnx)  # its weight is a diagonal matrix


def _least_std(mean: NDArray[np.float64]) -> NDArray[np.float64]:
    """Below this, standardising would magnify rounding errors."""
    return 1e-5 * np.abs(mean) + 1e-8


@dataclass
class _Held:
    """Apart from the module, whose own attributes are slow to set at every tick."""

    batches: list[NDArray[Any]] = field(default_factory=list)
    rows: int = 0


class Normalizer(Block):
    """clip((x - mean) / std, ±5), starting as if it had seen one row of mean 0 and variance 1."""

    mean: Tensor
    std: Tensor
    spread = 1.0  # of its results
    _keeps_prior = True  # that first row, as in ML-Agents

    def __init__(self, size: int) -> None:
        super().__init__()
        # The statistics stay in float64 on the host: float32 loses the variance of large values.
        self.count = 1
        self._mean = np.zeros(size)
        self._squares = np.ones(size)  # summed squared deviations from the mean
        self._held = _Held()
        self._state: dict[str, Any] = {}
        self.register_buffer("mean", torch.zeros(size), persistent=False)
        self.register_buffer("std", torch.ones(size), persistent=False)
        Normalizer._publish(self)

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(standardize, x, self.mean, self.std)

    def samples(self, observations: NDArray[Any]) -> NDArray[Any]:
        """[rows, size]: what the statistics are taken over."""
        return observations

    def observe(self, observations: NDArray[Any]) -> None:
        """Count them in. They are held back while they are too few to move the statistics."""
        if self.count == 1 and not self._keeps_prior:
            self.start_from(observations)
            return
        if not len(rows := self.samples(observations)):
            return
        self._held.batches.append(rows)
        self._held.rows += len(rows)
        if self._held.rows > min(self.count // 16, MOST_ROWS_HELD):
            batch = np.concatenate(self._held.batches, dtype=np.float64)
            self._held = _Held()
            self.count += len(batch)
            before = batch - self._mean
            self._mean += before.sum(axis=0) / self.count
            self._squares += (before * (batch - self._mean)).sum(axis=0)
            self._publish(batch)

    def start_from(self, observations: NDArray[Any]) -> None:
        """Take their own statistics, if any, so that none of the first row's scale is left."""
        if len(rows := self.samples(observations)):
            mean, std = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
            self.set(mean, np.maximum(std, _least_std(mean)), len(rows))
            self._publish(rows)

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

    def _publish(self, new_rows: NDArray[Any] | None = None) -> None:
        mean, squares = torch.tensor(self._mean), torch.tensor(self._squares)
        # Replaced and never changed, so that it can be handed out as it is.
        self._state = {"count": self.count, "mean": mean, "squares": squares}
        self.mean.copy_(mean.float())
        self.std.copy_((squares / self.count).sqrt_().float())


class EntityNormalizer(Normalizer):
    """Standardises each feature over the real entities, and leaves padding at zero.

    An average entity would be all zeros too, so each real one gets a last feature of 1.
    """

    _keeps_prior = False

    def __init__(self, count: int, features: int) -> None:
        super().__init__(features)
        self._shape = count, features

    def compute(self, ops: Ops, x: Value) -> Value:
        count, features = self._shape
        values = ops(reshape, super().compute(ops, ops(reshape, x, features)), count, features)
        return ops(flagged, values, ops(is_padding, x, _ZERO), count)

    def samples(self, observations: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(observations[observations.any(axis=2)])


class ImageNormalizer(Normalizer):
    """Standardises each channel, and clips nothing.

    Instead `std` has a floor that keeps every sampled pixel within `LIMIT` deviations, since the
    few pixels of a nearly empty channel are both far out and what matters.
    """

    weight: Tensor
    bias: Tensor
    spread = 0.25  # as a picture from 0 to 1 has. With more, its encoding drowns out the vectors
    _keeps_prior = False

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self._floor = np.zeros(channels)
        self.register_buffer("weight", torch.eye(channels), persistent=False)
        self.register_buffer("bias", torch.zeros(channels), persistent=False)
        self._publish()

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(by_channel, x, self.weight, self.bias)

    def samples(self, observations: NDArray[Any]) -> NDArray[Any]:
        """A few pixels, from other places in each frame. A black frame has yet to be drawn."""
        frames, _, height, width = observations.shape
        draws = self.count + self._held.rows + np.arange(frames * _PIXELS).reshape(frames, _PIXELS)
        y, x = np.divmod((draws * _GOLDEN % 1 * (height * width)).astype(np.int64), width)
        pixels = observations[np.arange(frames)[:, None], :, y, x]
        is_drawn = np.count_nonzero(pixels, axis=(1, 2)) > 0
        is_drawn[~is_drawn] = observations[~is_drawn].any(axis=(1, 2, 3))
        unit = np.float32(255 if pixels.dtype == np.uint8 else 1)
        return np.asarray(pixels[is_drawn].reshape(-1, len(self._floor)) / unit)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state is not self._state:
            self._floor = state["floor"].numpy()
        super().set_extra_state(state)

    def _publish(self, new_rows: NDArray[Any] | None = None) -> None:
        super()._publish()
        if new_rows is not None:
            self._floor = np.maximum(self._floor, np.abs(new_rows - self._mean).max(axis=0) / LIMIT)
        self._state["floor"], least = torch.tensor(self._floor), _least_std(self._mean)
        std = np.max([np.sqrt(self._squares / self.count), self._floor, least], axis=0)
        self.std.copy_(torch.from_numpy(std))
        # A channel that has yet to vary takes the others' unit, or its first pixel would be huge.
        varies = std > 2 * least
        std = np.where(varies, std, std[varies].max() if varies.any() else np.abs(self._mean) + 1)
        self.weight.copy_(torch.from_numpy(np.diag(self.spread / std)))
        self.bias.copy_(torch.from_numpy(-self._mean * self.spread / std))


def _normalizer(sensor: SensorSpec, of_vectors: bool) -> nn.Module:
    match sensor.kind:
        case "vector" if sensor.normalize or of_vectors:
            return Normalizer(*sensor.shape)
        case "entities" if sensor.normalize:
            return EntityNormalizer(*sensor.shape)
        case "image" if sensor.normalize:
            return ImageNormalizer(sensor.shape[0])
    return nn.Identity()


class Normalizers(Block, nn.ModuleList):
    """One layer for each sensor. `enabled` is the setting, which covers only vectors."""

    def __init__(self, sensors: Sequence[SensorSpec], enabled: bool) -> None:
        super().__init__(_normalizer(sensor, enabled) for sensor in sensors)
        self.active = [(i, layer) for i, layer in enumerate(self) if isinstance(layer, Normalizer)]
        self.vectors = [(i, layer) for i, layer in self.active if sensors[i].kind == "vector"]
        self._images = [(i, layer) for i, layer in self.active if sensors[i].kind == "image"]

    @property
    def statistics(self) -> tuple[dict[str, Any], ...]:
        return tuple(each.get_extra_state() for _, each in self.active)

    def load(self, statistics: Sequence[dict[str, Any]]) -> None:
        for (_, normalizer), state in zip(self.active, statistics, strict=True):
            normalizer.set_extra_state(state)

    def compute(self, ops: Ops, observations: Sequence[Value]) -> list[Value]:
        return _through(self.active, ops, observations)

    def all_but_images(self, observations: Sequence[Tensor]) -> list[Tensor]:
        """For many rows at once, whose images would take four times the memory as floats."""
        return _through([x for x in self.active if x not in self._images], torch_ops, observations)

    def only_images(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What `all_but_images` has left to do."""
        return _through(self._images, torch_ops, inputs)

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        for index, normalizer in self.active:
            normalizer.observe(observations[index])

    def start_from(self, observations: Sequence[Tensor]) -> bool:
        """Fit those that have seen nothing yet. Returns whether any of them now has."""
        fresh = [(index, each) for index, each in self.active if each.count == 1]
        for index, normalizer in fresh:
            normalizer.start_from(observations[index].numpy(force=True))
        return any(each.count > 1 for _, each in fresh)


def _through(
    layers: list[tuple[int, Normalizer]], ops: Ops, values: Sequence[Value]
) -> list[Value]:
    results = list(values)
    for index, normalizer in layers:
        results[index] = normalizer.compute(ops, results[index])
    return results
