"""The reward signals that a behavior learns from."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from tiltyard.config.files.values import (
    AnyCase,
    PositiveCount,
    Rate,
    Share,
    Switch,
    Text,
    Weight,
)
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.config.sections.section import Conflict, Section

DemoAlignment = Annotated[Literal["auto", "next", "same"], AnyCase]


class RewardSignalSettings(Section):
    """The game's own reward, and the base of the other signals."""

    gamma: Share = 0.99
    """The discount for each step into the future."""
    strength: Weight = 1.0
    """Multiplies the reward."""
    network_settings: NetworkSettings = NetworkSettings()
    """The signal's own network, if it has one."""


class _LearnedSignalSettings(RewardSignalSettings):
    learning_rate: Rate = 3e-4
    """The step size for the signal's network."""
    encoding_size: PositiveCount | None = None
    """Deprecated: sets hidden_units when network_settings is absent."""

    @model_validator(mode="after")
    def _fold_encoding_size(self) -> Self:
        if self.encoding_size is not None:
            self._default_to(network_settings=NetworkSettings(hidden_units=self.encoding_size))
            self._settle(encoding_size=None)
        return self


class CuriositySettings(_LearnedSignalSettings):
    """Rewards outcomes that the agent failed to predict."""


class RNDSettings(_LearnedSignalSettings):
    """Random network distillation: rewards unfamiliar observations."""

    learning_rate: Rate = 1e-4
    """The step size for the signal's network."""


class GAILSettings(_LearnedSignalSettings):
    """Rewards play that resembles demonstrations."""

    omitted_at_default = ("demo_alignment",)

    use_actions: Switch = False
    """Whether actions are compared, as well as observations."""
    use_vail: Switch = False
    """Whether the discriminator has a variational bottleneck."""
    demo_path: Text
    """A .demo file, or a folder of them."""
    demo_alignment: DemoAlignment = "auto"
    """Whether an observation's action is recorded in the next pair or the same one."""


class RewardSignals(Section):
    """The signals in use: those listed, or extrinsic alone if none is."""

    extrinsic: RewardSignalSettings | None = None
    """The game's own reward."""
    curiosity: CuriositySettings | None = None
    """Reward for surprising outcomes."""
    rnd: RNDSettings | None = None
    """Reward for unfamiliar observations."""
    gail: GAILSettings | None = None
    """Reward for resembling demonstrations."""

    @field_validator("*", mode="before")
    @classmethod
    def _read_off(cls, data: Any) -> Any:
        return None if data is False else data

    @model_serializer(mode="wrap")
    def _omit_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A signal that was turned off stays so, or reading the dump would inherit it again."""
        signals = dump(self).items()
        return {name: each or False for name, each in signals if name in self.model_fields_set}

    @model_validator(mode="after")
    def _default_to_extrinsic(self) -> Self:
        if not self.enabled():
            if "extrinsic" in self.model_fields_set:
                raise Conflict("extrinsic", message="is off, which leaves no reward. Add a signal.")
            self._settle(extrinsic=RewardSignalSettings())
        return self

    def enabled(self) -> dict[str, RewardSignalSettings]:
        """The signals in use, by their YAML names."""
        return {name: signal for name, signal in self if signal is not None}
