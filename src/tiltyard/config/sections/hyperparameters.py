"""Each trainer's own settings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from tiltyard.config.files.values import (
    AnyCase,
    Count,
    NonNegativeReal,
    Passes,
    PositiveCount,
    PositiveReal,
    Rate,
    Share,
    Switch,
    Weight,
    one_of,
)
from tiltyard.config.sections.section import Section

Schedule = Annotated[Literal["linear", "constant"], AnyCase]
BufferDevice = Annotated[
    str, one_of(r"auto|cpu|cuda(:\d+)?|mps|disk", "auto, cpu, cuda, cuda:N, mps or disk")
]


def log_range(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


class ActionHead(NamedTuple):
    """How an actor's last layers start, and how its continuous samples become actions."""

    tanh_actions: bool = False  # or else an action is clip(sample, ±action_limit) / action_limit
    state_dependent_std: bool = False  # or else one spread is learned for all states
    action_limit: float = 3.0
    initial_log_std: float = 0.0
    gain: float = 0.2
    many_joints: tuple[int, float] | None = None  # from so many actions on, this initial log_std

    def first_log_std(self, actions: int) -> float:
        least, log_std = self.many_joints or (0, self.initial_log_std)
        return log_std if actions >= least else self.initial_log_std


class Hyperparameters(Section):
    """A trainer type's own settings. Other code asks these traits, and never the type's name."""

    chooses_settings: ClassVar[bool] = False  # those of its behavior that were not given
    # What `tiltyard search` tries by default, in the form of `search.parameters`.
    search_space: ClassVar[Mapping[str, Any]] = {"learning_rate": log_range(1e-4, 1e-2)}

    if TYPE_CHECKING:  # each type declares them, in the order in which ML-Agents writes them
        batch_size: int = 0
        buffer_size: int = 0
        learning_rate: float = 0.0

    @property
    def off_policy(self) -> bool:
        """Whether it learns from a replay buffer, every few steps."""
        return False

    def noise_kept(self, continuous_actions: int) -> float:
        """The probability that an exploring agent keeps the noise of its continuous actions."""
        return 0.0

    @property
    def uses_groups(self) -> bool:
        """Whether its critic attends to each agent's whole group."""
        return False

    @property
    def shares_critic(self) -> bool:
        return False

    @property
    def action_head(self) -> ActionHead:
        return ActionHead(tanh_actions=self.off_policy, state_dependent_std=self.off_policy)


class OnPolicyHyperparameters(Hyperparameters):
    """What PPO and MA-POCA share."""

    search_space: ClassVar[Mapping[str, Any]] = {
        "learning_rate": log_range(1e-4, 1e-2),
        "batch_size": [64, 256, 1024],
        "buffer_size_multiple": [4, 10, 20],
        "beta": log_range(1e-4, 5e-2),
        "num_epoch": [3, 8],
    }

    batch_size: PositiveCount = 1024
    """Steps in each gradient step."""
    buffer_size: PositiveCount = 10240
    """Steps collected before each update."""
    learning_rate: Rate = 3e-4
    """The optimiser's step size at the start."""
    beta: Weight = 0.005
    """The weight of the entropy bonus."""
    epsilon: Share = 0.2
    """How far an update may move an action's probability, as a ratio."""
    lambd: Share = 0.95
    """How far advantages rely on real rewards rather than value estimates."""
    num_epoch: Passes = 3
    """Passes over the buffer in each update."""
    learning_rate_schedule: Schedule = "linear"
    """Whether the learning rate decays until max_steps."""
    beta_schedule: Schedule = "linear"
    """Whether beta decays. Follows learning_rate_schedule unless given."""
    epsilon_schedule: Schedule = "linear"
    """Whether epsilon decays. Follows learning_rate_schedule unless given."""

    @model_validator(mode="after")
    def _follow_learning_rate(self) -> Self:
        schedule = self.learning_rate_schedule
        self._default_to(beta_schedule=schedule, epsilon_schedule=schedule)
        return self


class PPOHyperparameters(OnPolicyHyperparameters):
    """Proximal policy optimisation."""

    shared_critic: Switch = False
    """Whether the policy and the critic share one network."""

    @property
    def shares_critic(self) -> bool:
        return self.shared_critic

    @model_serializer(mode="wrap")
    def _schedules_last(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Keep ML-Agents' order of keys, so that two runs' files can be compared by line."""
        return dict(sorted(dump(self).items(), key=lambda item: item[0].endswith("_schedule")))


class POCAHyperparameters(OnPolicyHyperparameters):
    """Multi-agent posthumous credit assignment."""

    @property
    def uses_groups(self) -> bool:
        return True


class SACHyperparameters(Hyperparameters):
    """Soft actor-critic."""

    omitted_at_default = ("buffer_device",)
    search_space: ClassVar[Mapping[str, Any]] = {
        "learning_rate": log_range(1e-4, 3e-3),
        "batch_size": [64, 128, 256],
        "tau": log_range(0.005, 0.05),
        "init_entcoef": log_range(0.01, 1.0),
    }

    learning_rate: Rate = 3e-4
    """The optimiser's step size at the start."""
    learning_rate_schedule: Schedule = "constant"
    """Whether the learning rate decays until max_steps."""
    batch_size: PositiveCount = 128
    """Steps in each gradient step."""
    buffer_size: PositiveCount = 50000
    """Steps that the replay buffer holds."""
    buffer_init_steps: Count = 0
    """Steps collected before the first update."""
    tau: Share = 0.005
    """How far the target network moves at each update."""
    steps_per_update: PositiveReal = 1.0
    """Agent steps for each gradient step."""
    save_replay_buffer: Switch = False
    """Whether the replay buffer is saved, for resuming."""
    init_entcoef: NonNegativeReal = 1.0
    """The weight of entropy at the start."""
    reward_signal_steps_per_update: PositiveReal = 1.0
    """Agent steps for each update of the reward signals. Follows steps_per_update unless given."""
    buffer_device: BufferDevice = "auto"
    """Where the replay buffer lives: auto, cpu, cuda, cuda:N, mps or disk."""

    @property
    def off_policy(self) -> bool:
        return True

    @model_validator(mode="after")
    def _follow_steps_per_update(self) -> Self:
        self._default_to(reward_signal_steps_per_update=self.steps_per_update)
        return self


class PluginHyperparameters(Hyperparameters):
    """What every plug-in trainer type has, beside its own."""

    batch_size: PositiveCount = 1024
    """Steps in each gradient step."""
    buffer_size: PositiveCount = 10240
    """Steps collected before each update."""
    learning_rate: Rate = 3e-4
    """The optimiser's step size."""
