"""From observations to features: the part that actors, critics and reward models share."""

from collections.abc import Sequence
from itertools import accumulate

from torch import nn

from tiltyard.config.sections.network import NetworkSettings
from tiltyard.networks.attention import ENTITY_WIDTH, EntityEncoder
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.layers import stack
from tiltyard.networks.memory import Memory
from tiltyard.networks.normalizer import Normalizers
from tiltyard.networks.ops.basic import concat
from tiltyard.networks.ops.primitive import Block, Ops, Value
from tiltyard.networks.vision import ImageEncoder
from tiltyard.specs import SensorSpec

Encoded = tuple[Value, list[Value]]  # [rows, size], and the encodings of the goal sensors alone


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
        # Where each vector and image is in the result.
        ends = zip(sizes.items(), accumulate(sizes.values()), strict=True)
        self.columns = {index: slice(end - size, end) for (index, size), end in ends}
        self._sets = [index for index, sensor in enumerate(sensors) if sensor.kind == "entities"]
        self._goals = [index for index in sizes if sensors[index].is_goal]

        own_size = sum(sizes.values())
        sets = [sensors[index] for index in self._sets]
        self.entities = EntityEncoder(sets, own_size) if sets else None
        self.size = own_size + (ENTITY_WIDTH if sets else 0)
        self.goal_size = sum(sizes[index] for index in self._goals)

    def compute(self, ops: Ops, inputs: Sequence[Value]) -> Encoded:
        encodings = list(inputs)
        for index, encoder in self.images.items():
            encodings[int(index)] = encoder.compute(ops, inputs[int(index)])  # type: ignore[operator]
        parts = [encodings[index] for index in self.columns]
        if self.entities is not None:
            own = ops(concat, *parts) if parts else None
            parts.append(self.entities.compute(ops, [inputs[index] for index in self._sets], own))
        return ops(concat, *parts), [encodings[index] for index in self._goals]


class Body(Block):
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
            self.memory = Memory(self.size, self.memory_size)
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
