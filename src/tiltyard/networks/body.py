"""From observations to features: the part that actors, critics and reward models share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import NetworkSettings
from tiltyard.networks.attention import ENTITY_WIDTH, EntityEncoder
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.layers import stack
from tiltyard.networks.memory import Memory
from tiltyard.networks.ops.onnx_ops import Graph, Value
from tiltyard.networks.vision import ImageEncoder
from tiltyard.specs import SensorSpec


def join(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate features, without the copy when there is only one part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)


class SensorEncoder(nn.Module):
    """Encodes each sensor and joins the results in sensor order, with all entities last."""

    def __init__(self, sensors: Sequence[SensorSpec], settings: NetworkSettings) -> None:
        super().__init__()
        image_size = settings.layer_sizes[0]
        self.images = nn.ModuleDict()
        sizes: dict[int, int] = {}
        for index, sensor in enumerate(sensors):
            if sensor.kind == "image":
                self.images[str(index)] = ImageEncoder(sensor, settings.vis_encode_type, image_size)
                sizes[index] = image_size
            elif sensor.kind == "vector" and sensor.shape[0]:
                sizes[index] = sensor.shape[0]
        self._fixed = list(sizes)
        self._sets = [index for index, sensor in enumerate(sensors) if sensor.kind == "entities"]
        self._goals = [index for index in sizes if sensors[index].is_goal]

        own_size = sum(sizes.values())
        sets = [sensors[index] for index in self._sets]
        self.entities = EntityEncoder(sets, own_size) if sets else None
        self.size = own_size + (ENTITY_WIDTH if sets else 0)
        self.goal_size = sum(sizes[index] for index in self._goals)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Returns [rows, size], and the encodings of the goal sensors alone."""
        encodings = list(inputs)
        for index, encoder in self.images.items():
            encodings[int(index)] = encoder(inputs[int(index)])
        parts = [encodings[index] for index in self._fixed]
        if self.entities is not None:
            sets = [inputs[index] for index in self._sets]
            parts.append(self.entities(sets, join(parts) if parts else None))
        return join(parts), [encodings[index] for index in self._goals]

    def emit(self, graph: Graph, inputs: Sequence[Value]) -> tuple[Value, list[Value]]:
        encodings = list(inputs)
        for index, encoder in self.images.items():
            encodings[int(index)] = graph.layer(encoder, inputs[int(index)])
        parts = [encodings[index] for index in self._fixed]
        if self.entities is not None:
            sets = [inputs[index] for index in self._sets]
            parts.append(self.entities.emit(graph, sets, graph.concat(parts) if parts else None))
        return graph.concat(parts), [encodings[index] for index in self._goals]


class Body(nn.Module):
    """SensorEncoder, then dense layers, then memory if the settings ask for it.

    Rows are time-major: `[time * sequences, ...]` beside a memory of `[sequences, memory_size]`.
    Without memory that size is 0, and rows are independent.
    """

    def __init__(
        self, sensors: Sequence[SensorSpec], settings: NetworkSettings, extra_inputs: int = 0
    ) -> None:
        super().__init__()
        self.senses = SensorEncoder(sensors, settings)
        sizes = [self.senses.size + extra_inputs, *settings.layer_sizes]
        self.size = sizes[-1]
        self.hyper = None
        if self.senses.goal_size and settings.goal_conditioning_type == "hyper":
            self.hyper = HyperLayer(
                sizes[-2], sizes.pop(), self.senses.goal_size, settings.activation
            )
        self.layers = stack(sizes, settings.activation)
        self.memory = None
        self.memory_size = 0
        if settings.memory is not None:
            self.memory_size = settings.memory.memory_size
            self.memory = Memory(self.size, self.memory_size)
            self.size = self.memory.width

    def forward(self, inputs: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features, [rows, size], and the memory after the last step."""
        return self.recall(self.think(*self.senses(inputs)), memory)

    def think(self, encoding: Tensor, goals: Sequence[Tensor]) -> Tensor:
        """The part between senses and memory. Any extra inputs follow the senses' encoding."""
        features: Tensor = self.layers(encoding)
        if self.hyper is not None:
            features = self.hyper(features, join(goals))
        return features

    def recall(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if self.memory is not None:
            features, memory = self.memory(features, memory)
        return features, memory

    def emit(self, graph: Graph, inputs: Sequence[Value], memory: Value) -> tuple[Value, Value]:
        encoding, goals = self.senses.emit(graph, inputs)
        features = graph.layer(self.layers, encoding)
        if self.hyper is not None:
            features = self.hyper.emit(graph, features, graph.concat(goals))
        if self.memory is not None:
            features, memory = self.memory.emit(graph, features, memory)
        return features, memory
