"""The image encoders of `vis_encode_type`."""

import torch
from torch import Tensor, nn

from tiltyard.config.encoders import SMALLEST_SIDE
from tiltyard.errors import ConfigError
from tiltyard.networks.layers import Apply, Chain, dense
from tiltyard.networks.ops.arithmetic import Arithmetic
from tiltyard.networks.ops.basic import add, leaky_relu, relu, reshape, swish
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value
from tiltyard.networks.ops.products import convolve
from tiltyard.specs import SensorSpec

# (filters, kernel, stride) for each convolution.
_CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "small_grid": [(32, 3, 1)],
    "fully_connected": [],
}
_RESNET_FILTERS = (16, 32, 32)


def channels_last(image: Tensor) -> Tensor:
    """The order in which convolutions are fastest. Bytes are cheaper to reorder than floats."""
    if image.dtype == torch.uint8 and image.stride(1) != 1:
        image = torch.stack(image.unbind(1), dim=3).movedim(3, 1)  # twice as fast as `contiguous`
    return image.contiguous(memory_format=torch.channels_last)


def _pixels(image: Tensor) -> Tensor:
    image = channels_last(image)
    return image.float().div_(255) if image.dtype == torch.uint8 else image


pixels = Primitive(torch=_pixels, onnx=lambda graph, x: x)  # a graph is given floats
rescale = Primitive(torch=torch.mul, onnx=lambda graph, x, factor: graph.op("Mul", x, factor))
max_pool = Primitive(
    torch=lambda x: nn.functional.max_pool2d(x, 3, 2),
    onnx=lambda graph, x: graph.op("MaxPool", x, kernel_shape=[3, 3], pads=[0] * 4, strides=[2, 2]),
)
_leaky_in_place = Primitive(torch=nn.functional.leaky_relu_, onnx=leaky_relu.onnx)


class ImageEncoder(Block):
    """[rows, channels, height, width], as bytes or as floats, to [rows, size]."""

    def __init__(self, sensor: SensorSpec, kind: str, size: int) -> None:
        super().__init__()
        channels, height, width = sensor.shape
        if (side := min(height, width)) < SMALLEST_SIDE[kind]:
            fitting = ", ".join(name for name, least in SMALLEST_SIDE.items() if least <= side)
            raise ConfigError(
                f"Sensor {sensor.name!r} is {width} by {height} pixels, but vis_encode_type "
                f"{kind} needs at least {SMALLEST_SIDE[kind]} a side. "
                f"Enlarge the sensor, or choose one of: {fitting}."
            )
        self._scale = sensor.scale
        resnet = kind == "resnet"
        self.convolutions = _resnet(channels) if resnet else _plain(channels, kind)
        with torch.no_grad():
            self._features: int = self.convolutions(torch.zeros(1, *sensor.shape)).numel()
        activation = Apply(relu if resnet else leaky_relu)
        self.dense = Chain(dense(self._features, size, gain=1.41), activation)

    def compute(self, ops: Ops, image: Value) -> Value:
        image = ops(pixels, image)
        if self._scale != 1:
            image = ops(rescale, image, self._scale)
        maps = self.convolutions.compute(ops, image)
        return self.dense.compute(ops, ops(reshape, maps, self._features))


class _Convolution(Block, nn.Conv2d):
    def __init__(
        self, channels: int, filters: int, kernel: int, stride: int = 1, padding: int = 0
    ) -> None:
        super().__init__(channels, filters, kernel, stride, padding)
        self.arithmetic = Arithmetic()

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(convolve, x, self.weight, self.bias, self.stride, self.padding, self.arithmetic)


class _Residual(Block):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = Chain()
        for _ in range(2):
            self.layers.extend([Apply(swish), _Convolution(channels, channels, 3, padding=1)])

    def compute(self, ops: Ops, x: Value) -> Value:
        return ops(add, x, self.layers.compute(ops, x))


def _plain(channels: int, kind: str) -> Chain:
    layers = Chain()
    for filters, kernel, stride in _CONVOLUTIONS[kind]:
        layers.extend([_Convolution(channels, filters, kernel, stride), Apply(_leaky_in_place)])
        channels = filters
    return layers


def _resnet(channels: int) -> Chain:
    layers = Chain()
    for filters in _RESNET_FILTERS:
        layers.extend([_Convolution(channels, filters, 3, padding=1), Apply(max_pool)])
        layers.extend([_Residual(filters), _Residual(filters)])
        channels = filters
    return layers.append(Apply(swish))
