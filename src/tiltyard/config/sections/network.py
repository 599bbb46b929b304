"""The shape of a network."""

from typing import Annotated, Any, Literal, Self

from pydantic import TypeAdapter, field_validator, model_validator

from tiltyard.config.files.values import (
    AnyCase,
    PositiveCount,
    Switch,
    Whole,
)
from tiltyard.config.ranges import Possible, Usual
from tiltyard.config.sections.section import Conflict, Section

Activation = Literal["swish", "relu", "leaky_relu", "tanh", "elu"]
VisualEncoder = Literal["simple", "nature_cnn", "resnet", "match3", "small_grid", "fully_connected"]

_WIDTH: TypeAdapter[int] = TypeAdapter(PositiveCount)
_WIDTHS = TypeAdapter(tuple[PositiveCount, ...])


class MemorySettings(Section):
    """A recurrent layer."""

    tolerates_unknown_keys = True
    omitted_at_default = ("cell", "optional")

    sequence_length: PositiveCount = 64
    """Steps in each training sequence."""
    memory_size: PositiveCount = 128
    """Floats that an agent remembers. Must be even."""
    cell: Annotated[Literal["lstm", "min_gru"], AnyCase] = "lstm"
    """The kind of layer. auto adds a min_gru, which an on-policy critic then shares."""
    optional: Switch = False
    """Under auto, whether to export the model without its min_gru if it plays as well so."""

    @field_validator("memory_size")
    @classmethod
    def _check_even(cls, size: int) -> int:
        if size % 2:
            raise ValueError(f"({size}) must be even, as it is split in two. Try {size + 1}.")
        return size


class NetworkSettings(Section):
    """How observations are encoded."""

    tolerates_unknown_keys = True
    omitted_at_default = ("activation", "layer_norm")

    normalize: Switch = False
    """Whether vector observations are scaled by their running mean and variance. Under `auto`,
    images and entities are too."""
    hidden_units: PositiveCount | tuple[PositiveCount, ...] = 128
    """The width of every hidden layer, or a list with one width for each."""
    num_layers: Annotated[Whole, Usual(0), Possible(high=10_000)] = 2
    """The number of hidden layers."""
    vis_encode_type: Annotated[VisualEncoder, AnyCase] = "simple"
    """The encoder for images. If one is too small for simple, another that fits is chosen."""
    memory: MemorySettings | None = None
    """Adds a recurrent layer."""
    goal_conditioning_type: Annotated[Literal["hyper", "none"], AnyCase] = "hyper"
    """Whether goal signals drive a hypernetwork or are ordinary observations."""
    deterministic: Switch = False
    """Whether to take the likeliest action instead of sampling one."""
    activation: Annotated[Activation, AnyCase] = "swish"
    """The function after each hidden layer."""
    layer_norm: Switch = False
    """Whether each hidden layer's values are normalised before that function."""

    @field_validator("hidden_units", mode="before")
    @classmethod
    def _read_widths(cls, value: Any) -> int | tuple[int, ...]:
        if not isinstance(value, list | tuple):
            return _WIDTH.validate_python(value)
        if not value:
            raise ValueError("is an empty list. Give one width for each layer, as in [256, 128].")
        return _WIDTHS.validate_python(value)

    @model_validator(mode="after")
    def _count_layers(self) -> Self:
        if isinstance(self.hidden_units, tuple):
            self._default_to(num_layers=len(self.hidden_units))
            if self.num_layers != len(self.hidden_units):
                raise Conflict(
                    "num_layers",
                    message=f"is {self.num_layers}, but hidden_units lists "
                    f"{len(self.hidden_units)} layers. Remove num_layers.",
                )
        return self

    @property
    def sequence_length(self) -> int:
        """The steps that are trained on together: one, unless there is memory."""
        return self.memory.sequence_length if self.memory else 1

    @property
    def has_min_gru(self) -> bool:
        return self.memory is not None and self.memory.cell == "min_gru"

    @property
    def has_optional_memory(self) -> bool:
        return self.memory is not None and self.has_min_gru and self.memory.optional

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        """The width of each hidden layer. As in ML-Agents, there is always at least one."""
        if isinstance(self.hidden_units, tuple):
            return self.hidden_units
        return (self.hidden_units,) * max(self.num_layers, 1)
