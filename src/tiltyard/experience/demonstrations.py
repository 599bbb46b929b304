"""An expert's steps, from recordings, in the terms of the behavior that is to learn from them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.envs.unity.demos.format import DemoError
from tiltyard.envs.unity.demos.reader import Recording, demo_files, read_demo
from tiltyard.envs.unity.records import ImageLayout
from tiltyard.experience.columns import Index, move
from tiltyard.specs import BehaviorSpec, SensorSpec

logger = logging.getLogger(__name__)


class ExpertSteps(NamedTuple):
    """Observations, each with the action that answered it."""

    observations: list[Tensor]  # [steps, *shape] for each sensor, in the live sensor's dtype
    mask: Tensor  # [steps, choices] bool: True where allowed
    continuous: Tensor  # [steps, continuous] with the action's bounds at -1 and 1
    discrete: Tensor  # [steps, branches] int64
    terminated: Tensor  # [steps] bool: the action ended the episode


@dataclass
class Demonstrations:
    """They stay in host memory, and only batches go to the networks' device."""

    examples: ExpertSteps  # episode after episode
    lengths: Index  # [episodes]
    rewards: Tensor  # [steps] that followed each action
    last_observations: list[Tensor]  # [episodes, *shape] for each sensor: where the last step led

    def __len__(self) -> int:
        return len(self.examples.terminated)

    def take(self, steps: Tensor, device: torch.device) -> ExpertSteps:
        def taken(column: Tensor) -> Tensor:
            return move(column.index_select(0, steps), device)

        observations, *columns = self.examples
        return ExpertSteps(list(map(taken, observations)), *map(taken, columns))


def load_demonstrations(
    path: str, alignment: str = "auto", *, spec: BehaviorSpec, layout: ImageLayout = "auto"
) -> Demonstrations:
    """From a file or a folder. `alignment` says which pair holds an observation's action."""
    parts, lengths, last, old = [], [], [], []
    for file in demo_files(Path(path)):
        recording = read_demo(file, layout)
        if misfit := next(_misfits(recording, spec), None):
            raise DemoError(
                f"{file} does not fit the behavior: {misfit}. Record it again with the agent as it "
                "is now, or correct demo_path."
            )
        if not len(recording.steps()):
            raise DemoError(f"{file} holds no decision with its outcome. Record for longer.")
        if alignment == "auto" and recording.alignment == "same":
            old.append(file.name)
        chosen = recording.alignment if alignment == "auto" else alignment
        parts.append(_columns(recording, spec, delay=int(chosen == "next")))
        lengths.append(recording.episode_lengths())
        last.append(_observed(recording, spec, recording.steps()[lengths[-1].cumsum() - 1] + 1))

    *observations, mask, continuous, discrete, terminated, rewards = _joined(parts)
    examples = ExpertSteps(observations, mask, continuous, discrete, terminated)
    loaded = Demonstrations(examples, np.concatenate(lengths), rewards, _joined(last))
    logger.info("Loaded %s steps of demonstrations from %s.", f"{len(loaded):,}", path)
    if old:
        logger.info(
            "Detected the old layout, with each action beside the observation it answered, in %s. "
            "If that is wrong, set demo_alignment: next.",
            ", ".join(old),
        )
    return loaded


def _misfits(recording: Recording, spec: BehaviorSpec) -> Iterator[str]:
    recorded, live = (
        [each.shape for each in sensors if all(each.shape)]
        for sensors in (recording.sensors, spec.sensors)
    )
    if recorded != live:
        yield f"its observations have the shapes {recorded}, and the behavior's {live}"

    # The declared sizes may leave out actuators, so the recorded values decide.
    branches, declared = spec.actions.branches, recording.declared_actions.branches
    sizes = recording.continuous.shape[1], recording.discrete.shape[1]
    if sizes != (spec.actions.continuous, len(branches)):
        yield (
            f"it has {sizes[0]} continuous actions and {sizes[1]} branches, and the behavior "
            f"{spec.actions.continuous} and {len(branches)}"
        )
    elif len(declared) == len(branches) and declared != branches:
        yield f"its branches have the sizes {list(declared)}, and the behavior's {list(branches)}"
    elif ((recording.discrete < 0) | (recording.discrete >= branches)).any():
        yield f"it makes choices that branches of the sizes {list(branches)} do not have"
    elif (width := recording.forbidden.shape[1]) not in (0, sum(branches)):
        yield f"its masks cover {width} choices, and the behavior has {sum(branches)}"


def _joined(files: list[list[NDArray[Any]]]) -> list[Tensor]:
    return [torch.from_numpy(np.concatenate(column)) for column in zip(*files, strict=True)]


def _observed(recording: Recording, spec: BehaviorSpec, pairs: Index) -> list[NDArray[Any]]:
    recorded = (values[pairs] for values in recording.observations if values.size)
    return [
        _as_sent_by(sensor, next(recorded))
        if all(sensor.shape)
        else np.zeros((len(pairs), *sensor.shape), sensor.dtype)
        for sensor in spec.sensors
    ]


def _columns(recording: Recording, spec: BehaviorSpec, delay: int) -> list[NDArray[Any]]:
    """One for each sensor, then the other fields of `ExpertSteps`, and then the rewards."""
    steps = recording.steps()
    mask = np.ones((len(steps), sum(spec.actions.branches)), np.bool_)
    if recording.forbidden.size:
        mask = ~recording.forbidden[steps]
    # A person's controls may exceed the bounds, which no policy can.
    continuous = spec.actions.from_bounds(recording.continuous[steps + delay]).clip(-1, 1)
    discrete = recording.discrete[steps + delay]
    outcomes = recording.terminated[steps + 1], recording.reward[steps + 1]
    return [*_observed(recording, spec, steps), mask, continuous, discrete, *outcomes]


def _as_sent_by(sensor: SensorSpec, values: NDArray[Any]) -> NDArray[Any]:
    """The sensor's compression may have been switched since it was recorded."""
    if values.dtype == sensor.dtype:
        return values
    if sensor.dtype == "float32":
        return np.asarray(values / np.float32(255))
    pixels: NDArray[np.uint8] = (values.clip(0, 1) * 255).round().astype(np.uint8)
    return pixels
