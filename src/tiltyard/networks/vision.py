"""The five image encoders of `vis_encode_type`."""

import torch
from torch import Tensor, nn

from tiltyard.errors import ConfigError
from tiltyard.networks.layers import dense
from tiltyard.networks.ops.onnx_ops import Graph, Value
from tiltyard.specs import SensorSpec

# (filters, kernel, stride) for each convolution.
_CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}
_RESNET_FILTERS = (16, 32, 32)
_SMALLEST_SIDE = {"nature_cnn": 36, "simple": 20, "resnet": 15, "match3": 5, "fully_connected": 1}


class ImageEncoder(nn.Module):
    """[rows, channels, height, width], as bytes or as floats, to [rows, size]."""

    def __init__(self, sensor: SensorSpec, kind: str, size: int) -> None:
        super().__init__()
        channels, height, width = sensor.shape
        if (side := min(height, width)) < _SMALLEST_SIDE[kind]:
            fitting = ", ".join(name for name, least in _SMALLEST_SIDE.items() if least <= side)
            raise ConfigError(
                f"Sensor {sensor.name!r} is {width} by {height} pixels, but vis_encode_type "
                f"{kind} needs at least {_SMALLEST_SIDE[kind]} a side. "
                f"Enlarge the sensor, or choose one of: {fitting}."
            )
        resnet = kind == "resnet"
        self.convolutions = _resnet(channels) if resnet else _plain(channels, kind)
        with torch.no_grad():
            self._features: int = self.convolutions(torch.zeros(1, *sensor.shape)).numel()
        activation = nn.ReLU() if resnet else nn.LeakyReLU()
        self.dense = nn.Sequential(dense(self._features, size, gain=1.41), activation)

    def forward(self, image: Tensor) -> Tensor:
        # Convolutions are faster with channels last. Bytes are cheaper to reorder than floats,
        # and `stack` does it in half the time of `contiguous`.
        if image.dtype == torch.uint8:
            if image.stride(1) != 1:
                image = torch.stack(image.unbind(1), dim=3).movedim(3, 1)
            image = image.float().div_(255)
        image = image.contiguous(memory_format=torch.channels_last)
        encoding: Tensor = self.dense(self.convolutions(image).flatten(1))
        return encoding

    def emit(self, graph: Graph, image: Value) -> Value:
        features = graph.reshape(graph.layer(self.convolutions, image), self._features)
        return graph.layer(self.dense, features)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(2):
            self.layers.extend([nn.SiLU(), nn.Conv2d(channels, channels, 3, padding=1)])

    def forward(self, x: Tensor) -> Tensor:
        return x.add(self.layers(x))

    def emit(self, graph: Graph, x: Value) -> Value:
        return graph.op("Add", x, graph.layer(self.layers, x))


def _plain(channels: int, kind: str) -> nn.Sequential:
    layers = nn.Sequential()
    for filters, kernel, stride in _CONVOLUTIONS[kind]:
        layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.LeakyReLU(inplace=True)])
        channels = filters
    return layers


def _resnet(channels: int) -> nn.Sequential:
    layers = nn.Sequential()
    for filters in _RESNET_FILTERS:
        layers.extend([nn.Conv2d(channels, filters, 3, padding=1), nn.MaxPool2d(3, 2)])
        layers.extend([_Residual(filters), _Residual(filters)])
        channels = filters
    return layers.append(nn.SiLU())
