"""The settings of `trainer_type: auto`, and which of a behavior's settings it may choose."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.files.values import (
    AnyCase,
    Count,
    Passes,
    PositiveCount,
    PositiveReal,
    Rate,
    Share,
    Switch,
    Weight,
)
from tiltyard.config.ranges import Possible, Usual
from tiltyard.config.sections.hyperparameters import (
    ActionHead,
    BufferDevice,
    Hyperparameters,
    log_range,
)

AUTO = "auto"  # in place of a value, it leaves the choice to the trainer
MOST_STEPS = 10_000_000  # for a run that is given no budget
BY_THE_CLOCK = 1_000 * MOST_STEPS  # for one that only its time limit should end


class AutoHyperparameters(Hyperparameters):
    """A trainer that chooses its settings from the game. Any that is given is obeyed."""

    chooses_settings = True
    omitted_at_default = ("save_replay_buffer", "buffer_device")
    search_space: ClassVar[Mapping[str, Any]] = {
        "learning_rate": log_range(3e-4, 5e-3),
        "batch_size": [64, 128, 256, 512],
    }

    method: Annotated[Literal["on_policy", "off_policy"], AnyCase] = "on_policy"
    """on_policy is cheap for each step, and off_policy learns more from each."""
    batch_size: PositiveCount = 256
    """Steps in each gradient step."""
    buffer_size: PositiveCount = 1_000_000
    """On-policy, steps collected before each update. Off-policy, steps kept for replay."""
    learning_rate: Rate = 1e-3
    """The optimiser's greatest step size."""
    exploration: Weight = 1.0
    """The weight of the bonus for novelty, which lasts while rewards are rare."""
    num_epoch: Passes = 8
    """On-policy: passes over a buffer in each update. Some games use their last few in turn."""
    target_kl: Annotated[PositiveReal, Usual(high=1)] = 0.04
    """On-policy: how far each update should move the policy. The learning rate follows it."""
    lambd: Share = 0.95
    """On-policy: how far advantages rely on real rewards rather than value estimates."""
    shared_critic: Switch = False
    """On-policy: whether the policy and the critic share one network."""
    group_credit: Switch = False
    """On-policy: whether the critic sees each agent's whole group, as under poca."""
    steps_per_update: PositiveReal = 4.0
    """Off-policy: agent steps for each gradient step."""
    buffer_init_steps: Count = 500
    """Off-policy: steps collected before the first update."""
    tau: Share = 0.05
    """Off-policy: how far the target critics move at each update."""
    return_steps: Annotated[PositiveCount, Possible(high=100)] = 3
    """Off-policy: real rewards that are summed before the critics' estimate takes over."""
    critic_units: Annotated[PositiveCount, Possible(high=10_000)] = 128
    """Off-policy: the width of the critics' hidden layers."""
    batch_norm: Switch = False
    """Off-policy: whether the critics have batch normalisation in place of layer normalisation."""
    save_replay_buffer: Switch = False
    """Off-policy: whether the replay buffer is saved, for resuming."""
    buffer_device: BufferDevice = "auto"
    """Off-policy: where the replay buffer lives: auto, cpu, cuda, cuda:N, mps or disk."""

    @property
    def off_policy(self) -> bool:
        return self.method == "off_policy"

    def noise_kept(self, continuous_actions: int) -> float:
        return 0.6 if self.off_policy and continuous_actions else 0.0

    @property
    def uses_groups(self) -> bool:
        return self.group_credit and not self.off_policy

    @property
    def shares_critic(self) -> bool:
        return self.shared_critic and not (self.off_policy or self.group_credit)

    @property
    def action_head(self) -> ActionHead:
        if self.off_policy:
            return ActionHead(tanh_actions=True, state_dependent_std=True, gain=0.01)
        # A body with many joints only falls over if they all shake.
        few, many = math.log(0.6), (7, math.log(0.25))
        return ActionHead(action_limit=1.0, initial_log_std=few, gain=0.01, many_joints=many)


ONLY_FOR = {
    "on_policy": ("num_epoch", "target_kl", "lambd", "shared_critic", "group_credit"),
    "off_policy": (
        "steps_per_update",
        "buffer_init_steps",
        "tau",
        "return_steps",
        "critic_units",
        "batch_norm",
    ),
}
GAMMA = ("reward_signals", "extrinsic", "gamma")
MEMORY = ("network_settings", "memory")
_COMMON = ("method", "batch_size", "buffer_size", "learning_rate", "exploration")
_NETWORK = ("normalize", "hidden_units", "layer_norm", "vis_encode_type", "goal_conditioning_type")
CHOOSABLE: tuple[KeyPath, ...] = (
    *(("hyperparameters", key) for keys in (_COMMON, *ONLY_FOR.values()) for key in keys),
    *(("network_settings", key) for key in _NETWORK),
    *((key,) for key in ("max_steps", "time_horizon", "summary_freq", "self_play")),
    ("checkpoint_interval",),
    MEMORY,
    GAMMA,
)


def without_marks(data: Mapping[str, Any], at: KeyPath = ()) -> dict[str, Any]:
    """A behavior's data, less the settings that are marked `auto`."""
    return {
        key: without_marks(value, (*at, key)) if isinstance(value, Mapping) else value
        for key, value in data.items()
        if not ((*at, key) in CHOOSABLE and str(value).strip().lower() == AUTO)
    }


def put(data: dict[Any, Any], keys: KeyPath, value: Any) -> None:
    """Set a value in a behavior's data, unless its section is turned off."""
    for key in keys[:-1]:
        if not isinstance(data.get(key), dict):
            return
        data = data[key]
    data[keys[-1]] = value
