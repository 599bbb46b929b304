"""Networks that predict returns, with one head for each reward signal."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from tiltyard.config.sections.network import NetworkSettings
from tiltyard.errors import ConfigError
from tiltyard.networks.attention import HEADS, SetAttention, small_gain
from tiltyard.networks.body import Body, Encoded, InputLayer, SensorEncoder, SensorReader
from tiltyard.networks.distribution import flat_size
from tiltyard.networks.layers import stack, value_heads
from tiltyard.networks.memory import build_memory
from tiltyard.networks.ops.primitive import Block, Ops, Value
from tiltyard.specs import BehaviorSpec


class ValueNetwork(Block):
    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, signals: int) -> None:
        super().__init__()
        self.body = Body(spec.sensors, settings)
        self.heads = value_heads(self.body.size, signals)

    def compute(self, ops: Ops, inputs: Sequence[Value], memory: Value) -> tuple[Value, Value]:
        """Returns [rows, signals], and the next memory."""
        features, memory = self.body.compute(ops, inputs, memory)
        return self.heads.compute(ops, features), memory


class QNetwork(Block):
    """Continuous actions are inputs. By default, a head has an output for each discrete choice."""

    def __init__(
        self, spec: BehaviorSpec, settings: NetworkSettings, heads: int, width: int | None = None
    ) -> None:
        super().__init__()
        self.body = Body(spec.sensors, settings, extra_inputs=spec.actions.continuous)
        self.heads = value_heads(self.body.size, heads, width or max(spec.actions.choices, 1))

    def compute(
        self, ops: Ops, encoded: Encoded, continuous: Value, memory: Value
    ) -> tuple[Value, Value]:
        """Returns [rows, heads * width], and the next memory.

        `encoded` comes from `body.senses`, so that valuing two actions encodes each image once.
        """
        features = self.body.trunk(ops, encoded, continuous)
        features, memory = self.body.apply_memory(ops, features, memory)
        return self.heads.compute(ops, features), memory


class GroupNetwork(SensorReader):
    """MA-POCA's critic (Cohen et al. 2022): attention over the members of a group."""

    most_members: Tensor

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, signals: int) -> None:
        super().__init__()
        sizes = settings.layer_sizes
        width = sizes[0]
        if width % HEADS:
            raise ConfigError(
                f"POCA's attention has {HEADS} heads, so hidden_units ({width}) must be a multiple "
                f"of {HEADS}. Use {width + -width % HEADS}."
            )
        self.senses = SensorEncoder(spec.sensors, settings)
        action_size = flat_size(spec.actions)
        self.observer = stack([self.senses.size, width])
        self.doer = stack([self.senses.size + action_size, width])
        for embedding in (self.observer, self.doer):
            nn.init.normal_(embedding.get_parameter("0.weight"), std=small_gain(width))
        self.attention = SetAttention(width)
        self.layers = stack(
            [width, *sizes], settings.activation, small_gain(width), settings.layer_norm
        )
        self.memory = build_memory(sizes[-1], settings.memory) if settings.memory else None
        self.heads = value_heads((self.memory.width if self.memory else sizes[-1]) + 1, signals)
        self.register_buffer("most_members", torch.ones(()))

    def input_layers(self) -> Iterator[InputLayer]:
        yield from self.senses.input_layers()
        for embedding in (self.observer, self.doer):
            yield InputLayer(embedding[0], self.senses.columns)

    def trunk(
        self,
        encodings: Tensor,  # [rows, members, size] each row's own agent first
        mate_actions: Tensor,  # [rows, members - 1, size]
        absent: Tensor,  # [rows, members] 1.0 for padding
    ) -> Tensor:  # [rows, 2, size]
        """Two views of the group: all observations; and the same with the mates' actions too."""
        observers = self.observer(encodings)
        doers = self.doer(torch.cat([encodings[:, 1:], mate_actions], dim=2))
        views = torch.stack([observers, torch.cat([observers[:, :1], doers], dim=1)], dim=1)
        summary = self.attention(
            views.flatten(0, 1), absent.repeat_interleave(2, dim=0), absent.shape[1]
        )
        features: Tensor = self.layers(summary).unflatten(0, (-1, 2))
        return features

    def values(self, features: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """The value and the baseline, each [rows, signals], given the number of members present."""
        crowding = (2 * members / self.most_members - 1).view(-1, 1, 1).expand(-1, 2, 1)
        value, baseline = self.heads(torch.cat([features, crowding], dim=2)).unbind(1)
        return value, baseline
