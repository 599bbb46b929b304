"""Finding out how many frames an observation stacks, so that a replay buffer can share them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Steps
from tiltyard.envs.gymnasium.observations import Observations
from tiltyard.specs import SensorSpec

PROBE_STEPS = 8


def declared_stack(env: gymnasium.Env[Any, Any]) -> int:
    """The depth of the environment's `FrameStackObservation` wrapper, or 1."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.FrameStackObservation):
            return int(env.stack_size)
        env = env.env
    return 1


def first_episode(played: Iterable[Steps]) -> list[Observations]:
    """Agent 0's consecutive observations, for a few steps or until its episode ends."""
    rows: list[Observations] = []
    for steps in islice(played, PROBE_STEPS + 1):
        own = np.flatnonzero(steps.agent_id == 0)
        if len(own) and own[0] < steps.ended and rows:
            break
        if len(own) and own[-1] >= steps.ended:
            rows.append(tuple(column[own[-1:]] for column in steps.observations))
    return rows


def with_stacks(
    sensors: Sequence[SensorSpec], rows: Sequence[Observations]
) -> tuple[SensorSpec, ...]:
    """The sensors, with the stacks that show in one agent's consecutive observations."""
    return tuple(
        replace(sensor, stack=_depth([row[index][0] for row in rows]))
        if may_hide_stack(sensor)
        else sensor
        for index, sensor in enumerate(sensors)
    )


def may_hide_stack(sensor: SensorSpec) -> bool:
    # Gray and RGB pictures are too common to be worth playing the game for.
    return sensor.kind == "image" and sensor.stack == 1 and sensor.shape[0] not in (1, 3)


def _depth(images: Sequence[NDArray[Any]]) -> int:
    """How many frames slide through these consecutive [channels, height, width] images."""
    if all(np.array_equal(old, new) for old, new in pairwise(images)):
        return 1  # a still picture fits any depth
    channels = len(images[0])
    for shift in range(1, channels):
        if channels % shift == 0 and all(
            np.array_equal(old[shift:], new[:-shift]) for old, new in pairwise(images)
        ):
            return channels // shift
    return 1
