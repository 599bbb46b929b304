"""How one behavior is trained."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.files.values import (
    AnyCase,
    Count,
    CountOrEndless,
    Passes,
    PositiveCount,
    Real,
    Share,
    Switch,
    Text,
    Weight,
    Whole,
)
from tiltyard.config.ranges import ANY, QUEUE, Usual
from tiltyard.config.sections.auto import AUTO, CHOOSABLE, MOST_STEPS, put, without_marks
from tiltyard.config.sections.hyperparameters import (
    Hyperparameters,
    PluginHyperparameters,
    PPOHyperparameters,
)
from tiltyard.config.sections.mapping import InitMapping
from tiltyard.config.sections.network import MemorySettings, NetworkSettings
from tiltyard.config.sections.objective import Objective
from tiltyard.config.sections.rewards import (
    DemoAlignment,
    RewardSignals,
)
from tiltyard.config.sections.section import Conflict, Section
from tiltyard.config.trainer_types import TRAINER_TYPES, hyperparameters_of


class CloningSettings(Section):
    """Behavioral cloning: copying the actions in demonstrations."""

    tolerates_unknown_keys = True
    omitted_at_default = ("demo_alignment",)

    demo_path: Text
    """A .demo file, or a folder of them."""
    demo_alignment: DemoAlignment = "auto"
    """Whether an observation's action is recorded in the next pair or the same one."""
    steps: Annotated[Whole, Usual(0)] = 0
    """Steps over which cloning fades out. 0 keeps it on."""
    strength: Weight = 1.0
    """Cloning's learning rate, relative to the trainer's."""
    samples_per_update: Annotated[Whole, Usual(0)] = 0
    """The most demonstration steps used in one pass. 0 uses all."""
    num_epoch: Passes | None = None
    """Passes over the demonstrations in each update. Null means 3."""
    batch_size: Count | None = None
    """Steps in each gradient step. Null means the trainer's."""


class SelfPlaySettings(Section):
    """Training against earlier versions of the policy."""

    tolerates_unknown_keys = True
    omitted_at_default = ("opponents",)

    save_steps: Count = 20000
    """Steps between snapshots."""
    team_change: Count = 100000
    """Steps before another team learns. Five times save_steps unless given."""
    swap_steps: Count = 2000
    """Opponent steps between changes of opponent."""
    window: Annotated[PositiveCount, QUEUE] = 10
    """Snapshots kept as opponents."""
    play_against_latest_model_ratio: Share = 0.5
    """The chance that the opponent is the current policy."""
    initial_elo: Annotated[Real, ANY] = 1200.0
    """The rating at the start."""
    opponents: tuple[Text, ...] = ()
    """Exported .onnx models, or scripts as module:function. Each is as likely as a snapshot."""

    @model_validator(mode="after")
    def _follow_save_steps(self) -> Self:
        self._default_to(team_change=5 * self.save_steps)
        return self


class BehaviorSettings(Section):
    """How one behavior is trained."""

    omitted_at_default = ("objective", "init_mapping", "smooth")

    trainer_type: Annotated[Literal[*TRAINER_TYPES], AnyCase] = "ppo"  # type: ignore[valid-type]
    """The learning algorithm. A plug-in may add others."""
    hyperparameters: Hyperparameters = Field(default=cast(Any, {}), validate_default=True)
    """That algorithm's own settings."""
    checkpoint_interval: PositiveCount = 500000
    """Steps between checkpoints."""
    network_settings: NetworkSettings = NetworkSettings()
    """The shape of the policy and critic."""
    reward_signals: RewardSignals = RewardSignals()
    """The rewards to learn from."""
    init_path: Text | None = None
    """A checkpoint or an .onnx model to take the first weights from."""
    init_mapping: InitMapping = InitMapping()
    """Which sensors and actions those weights knew, where the game has changed."""
    keep_checkpoints: Annotated[Whole, ANY] = 5
    """How many checkpoints to keep. 0 or less keeps all."""
    even_checkpoints: Switch = False
    """Whether to spread keep_checkpoints evenly over max_steps instead of using the interval."""
    max_steps: CountOrEndless = 500000
    """Agent steps to train for. Infinity sets no limit."""
    time_horizon: PositiveCount = 64
    """Steps of one agent after which its return is estimated."""
    summary_freq: PositiveCount = 50000
    """Steps between reports."""
    threaded: Switch = False
    """Whether the game may run on during updates."""
    smooth: Switch = False
    """Whether to learn to change actions less and to filter them, as far as the score allows."""
    self_play: SelfPlaySettings | None = None
    """Turns on self-play."""
    behavioral_cloning: CloningSettings | None = None
    """Turns on cloning from demonstrations."""
    objective: Objective = Objective()
    """What is scored, to pick the best model and to stop early."""

    def is_open(self, *keys: str | int) -> bool:
        """Whether this setting is left to the trainer, as in `is_open("max_steps")`."""
        if not (self.hyperparameters.chooses_settings and keys in CHOOSABLE):
            return False
        section = self.value_at(keys[:-1])
        return section is not None and keys[-1] not in section.model_fields_set

    def with_memory(self, memory: MemorySettings | None) -> Self:
        network = self.network_settings.model_copy(update={"memory": memory})
        return self.model_copy(update={"network_settings": network})

    def value_at(self, keys: KeyPath) -> Any:
        value: Any = self
        for key in keys:
            value = getattr(value, str(key))
        return value

    @model_validator(mode="before")
    @classmethod
    def _read_open_settings(cls, data: Any) -> Any:
        return without_marks(data) if chooses_settings(data) else data

    @model_serializer(mode="wrap")
    def _omit_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Open settings are marked, so that they are still open when the dump is read."""
        data = self._without_defaults(dump(self))
        if self.hyperparameters.chooses_settings:
            put(data, ("network_settings", "layer_norm"), self.network_settings.layer_norm)
            for keys in CHOOSABLE:
                if self.is_open(*keys):
                    put(data, keys, AUTO)
        return data

    @field_validator("trainer_type", mode="wrap")
    @classmethod
    def _allow_plugins(cls, name: Any, built_in: ValidatorFunctionWrapHandler) -> Any:
        return name.strip().lower() if hyperparameters_of(name) else built_in(name)

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _read_for_trainer(cls, data: Any, info: ValidationInfo) -> Hyperparameters:
        if section := hyperparameters_of(info.data.get("trainer_type", "")):
            return section.model_validate(data)
        return PPOHyperparameters()  # trainer_type has an error of its own

    @field_serializer("hyperparameters")
    def _dump_for_trainer(self, hyperparameters: Hyperparameters) -> dict[str, Any]:
        return hyperparameters.model_dump()

    @model_validator(mode="after")
    def _check_sequences_fit(self) -> Self:
        memory, batch_size = self.network_settings.memory, self.hyperparameters.batch_size
        if memory and memory.sequence_length > batch_size:
            raise Conflict(
                "network_settings",
                "memory",
                "sequence_length",
                message=f"({memory.sequence_length}) exceeds batch_size ({batch_size}), so no "
                f"sequence fits in a batch. Raise batch_size to at least {memory.sequence_length}.",
            )
        return self

    @model_validator(mode="after")
    def _check_plugin_can_cope(self) -> Self:
        if isinstance(self.hyperparameters, PluginHyperparameters):
            lack = f"is not available under the plug-in trainer {self.trainer_type}. Remove it."
            if self.network_settings.memory:
                raise Conflict("network_settings", "memory", message=lack)
            if self.smooth:
                raise Conflict("smooth", message=lack)
            for name in self.reward_signals.enabled().keys() - {"extrinsic"}:
                raise Conflict("reward_signals", name, message=lack)
        return self

    @model_validator(mode="after")
    def _check_auto_can_cope(self) -> Self:
        own = self.hyperparameters
        if own.chooses_settings and own.off_policy and self.network_settings.memory:
            raise Conflict(
                "network_settings",
                "memory",
                message="is not available with method: off_policy. Remove one of them.",
            )
        if self.is_open("max_steps"):
            self.__dict__["max_steps"] = MOST_STEPS  # and it stays open
        return self

    @model_validator(mode="after")
    def _space_checkpoints(self) -> Self:
        if self.even_checkpoints:
            if self.keep_checkpoints < 1:
                raise Conflict(
                    "even_checkpoints",
                    message="needs a number of checkpoints to spread. "
                    "Set keep_checkpoints to 1 or more.",
                )
            self._settle(checkpoint_interval=max(self.max_steps // self.keep_checkpoints, 1))
        return self


def chooses_settings(data: Any) -> bool:
    """Whether a behavior's data names a trainer type that chooses what is not given."""
    section = isinstance(data, Mapping) and hyperparameters_of(data.get("trainer_type", "ppo"))
    return bool(section and section.chooses_settings)
