"""What passes between a trainer and its learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from tiltyard.devices.memory_budget import MemoryBudget
from tiltyard.envs.unity.records import ImageLayout
from tiltyard.experience.columns import CPU
from tiltyard.learners.smoothness import Smoothness

# By TensorBoard tag. Tensors stay tensors, so that an update never waits for its device.
Metrics = dict[str, Tensor | float]
Report = dict[str, Tensor]  # the same, from one gradient step


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any], /) -> object: ...


@dataclass(frozen=True)
class Resources:
    """What a learner may use, and what it needs to know of the game beyond the spec."""

    random: np.random.Generator
    device: torch.device = CPU
    cores: int = 1
    bfloat16: bool = False  # whether large layers may round to it
    cuda_graphs: bool = False  # whether gradient steps and acting are captured in them
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    folder: Path = Path()  # for a buffer on disk
    where: str = "settings"  # the place of the buffer's settings, for errors
    agents: int = 0  # that have reported so far
    game_runs_in_background: bool = False  # so that the trainer's core is idle while it plays
    weights_lag: bool = False  # whether steps are played by weights from before the last update
    image_layout: ImageLayout = "auto"  # of demonstrations
    # From a step, to 0 while there is time to explore, and then up to 1 at the end of training.
    anneal: Callable[[int], float] = lambda step: 0.0
    smoothness: Smoothness | None = None  # under `smooth`


class UpdateResult(NamedTuple):
    metrics: Metrics
    critic_memory: Tensor | None = None  # for the batch's `bootstrap_rows`
