"""From observations to features: the part that actors, critics and reward models share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from torch import nn

from tiltyard.config.sections.network import NetworkSettings
from tiltyard.networks.attention import ENTITY_WIDTH, EntityEncoder
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.layers import stack
from tiltyard.networks.memory import build_memory
from tiltyard.networks.normalizer import Normalizers
from tiltyard.networks.ops.basic import concat
from tiltyard.networks.ops.primitive import Block, Ops, Value
from tiltyard.networks.vision import ImageEncoder
from tiltyard.specs import SensorSpec

Encoded = tuple[Value, list[Value]]  # [rows, size], and the encodings of the goal sensors alone


class InputLayer(NamedTuple):
    """A layer that reads sensors, so its weights must follow any change in their order or scale.

    It reads one sensor's own entities or pixels, or the encodings of the goals, or all encodings.
    After those may come the summary of the entities, and then actions. An image that has no
    convolutions is read flattened, one channel after another.
    """

    layer: Any  # a dense or convolutional layer, or a `HyperLayer`
    columns: dict[int, slice]  # of its input, by sensor
    reads: Literal["sensor", "flattened", "goals", "encodings"] = "encodings"


def side_by_side(sizes: Mapping[int, int]) -> dict[int, slice]:
    ends = zip(sizes.items(), accumulate(sizes.values()), strict=True)
    return {index: slice(end - size, end) for (index, size), end in ends}


class SensorEncoder(Block):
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
        self.columns = side_by_side(sizes)  # where each vector and image is in the result
        self._sets = {i: each.shape[1] for i, each in enumerate(sensors) if each.kind == "entities"}
        goal_sizes = {index: size for index, size in sizes.items() if sensors[index].is_goal}
        self.goal_columns = side_by_side(goal_sizes)

        own_size = sum(sizes.values())
        sets = [sensors[index] for index in self._sets]
        self.entities = EntityEncoder(sets, own_size) if sets else None
        self.size = own_size + (ENTITY_WIDTH if sets else 0)
        self.goal_size = sum(goal_sizes.values())

    def compute(self, ops: Ops, inputs: Sequence[Value]) -> Encoded:
        encodings = list(inputs)
        for index, encoder in self.images.items():
            encodings[int(index)] = encoder.compute(ops, inputs[int(index)])  # type: ignore[operator]
        parts = [encodings[index] for index in self.columns]
        if self.entities is not None:
            own = ops(concat, *parts) if parts else None
            parts.append(self.entities.compute(ops, [inputs[index] for index in self._sets], own))
        return ops(concat, *parts), [encodings[index] for index in self.goal_columns]

    def input_layers(self) -> Iterator[InputLayer]:
        for name, encoder in self.images.items():
            assert isinstance(encoder, ImageEncoder)
            first: Any = (encoder.convolutions or encoder.dense)[0]
            columns = {int(name): slice(0, first.weight.shape[1])}
            yield InputLayer(first, columns, "sensor" if encoder.convolutions else "flattened")
        if self.entities is None:
            return
        start = 0
        if self.entities.own is not None:
            yield InputLayer(self.entities.own[0], self.columns)
            start = ENTITY_WIDTH
        for (index, size), each in zip(self._sets.items(), self.entities.embeddings, strict=True):
            yield InputLayer(each.get_submodule("0"), {index: slice(start, start + size)}, "sensor")


class SensorReader(nn.Module, ABC):
    """A network that has a sensor encoder of its own."""

    senses: SensorEncoder

    @abstractmethod
    def input_layers(self) -> Iterator[InputLayer]:
        """Every layer that reads sensors, with those of `senses`."""


def input_layers(*networks: nn.Module) -> Iterator[InputLayer]:
    """Those of any networks, however many sensor readers each holds."""
    for module in nn.ModuleList(networks).modules():
        if isinstance(module, SensorReader):
            yield from module.input_layers()


class Body(Block, SensorReader):
    """A sensor encoder, then a trunk of dense layers, then memory if the settings ask for it.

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
        self.layers = stack(sizes, settings.activation, layer_norm=settings.layer_norm)
        self.memory = None
        self.memory_size = 0
        if settings.memory is not None:
            self.memory_size = settings.memory.memory_size
            self.memory = build_memory(self.size, settings.memory)
            self.size = self.memory.width

    def compute(self, ops: Ops, inputs: Sequence[Value], memory: Value) -> tuple[Value, Value]:
        """Returns the features, [rows, size], and the memory after the last step."""
        return self.apply_memory(ops, self.trunk(ops, self.senses.compute(ops, inputs)), memory)

    def trunk(self, ops: Ops, encoded: Encoded, *extra: Value) -> Value:
        """The part between the sensor encoder and memory. `extra` inputs follow the encoding."""
        encoding, goals = encoded
        features = self.layers.compute(ops, ops(concat, encoding, *extra) if extra else encoding)
        return self.hyper.compute(ops, features, ops(concat, *goals)) if self.hyper else features

    def apply_memory(self, ops: Ops, features: Value, memory: Value) -> tuple[Value, Value]:
        return self.memory.compute(ops, features, memory) if self.memory else (features, memory)

    def input_layers(self) -> Iterator[InputLayer]:
        yield from self.senses.input_layers()
        yield InputLayer(self.layers[0] if self.layers else self.hyper, self.senses.columns)
        if self.hyper:
            yield InputLayer(self.hyper.generator[0], self.senses.goal_columns, "goals")


class StateEncoder(Block):
    """How reward signals see observations. As in ML-Agents, their `memory` setting is ignored."""

    def __init__(
        self, sensors: Sequence[SensorSpec], settings: NetworkSettings, extra_inputs: int = 0
    ) -> None:
        super().__init__()
        self.normalizers = Normalizers(sensors, settings.normalize)
        self.body = Body(sensors, settings.model_copy(update={"memory": None}), extra_inputs)
        self.size = self.body.size

    def compute(self, ops: Ops, observations: Sequence[Value], *extra: Value) -> Value:
        inputs = self.normalizers.compute(ops, observations)
        return self.body.trunk(ops, self.body.senses.compute(ops, inputs), *extra)
