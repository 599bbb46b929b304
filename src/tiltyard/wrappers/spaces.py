"""A behavior's sensors and actions, in Gymnasium's terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.envs.environment import Actions, Steps
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


class Spaces:
    """One agent's spaces, and conversions between their values and rows of `Steps`."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._actions = spec.actions
        self._names = [sensor.name for sensor in spec.sensors]
        if len(set(self._names)) < len(self._names):
            self._names = [f"{index}_{name}" for index, name in enumerate(self._names)]
        boxes = [_box(sensor) for sensor in spec.sensors]
        self.observation: spaces.Space[Any] = (
            boxes[0] if len(boxes) == 1 else spaces.Dict(list(zip(self._names, boxes, strict=True)))
        )
        self.action = _action_space(spec.actions)

    def pack(self, arrays: Sequence[NDArray[Any]]) -> Any:
        """An observation, or a batch of them, from one array for each sensor."""
        return arrays[0] if len(arrays) == 1 else dict(zip(self._names, arrays, strict=True))

    def observe(self, steps: Steps, row: int) -> Any:
        return self.pack([sensor[row].copy() for sensor in steps.observations])

    def info(self, steps: Steps, row: int) -> dict[str, Any]:
        """The row's mask, in the form that `self.action.sample` takes."""
        if not (branches := self._actions.branches):
            return {}
        flags = self._actions.allowed(steps.action_mask, len(steps))[row].astype(np.int8)
        mask = flags if len(branches) == 1 else tuple(flags[x] for x in self._actions.spans)
        is_hybrid = self._actions.continuous > 0
        return {"action_mask": {"continuous": None, "discrete": mask} if is_hybrid else mask}

    def read_actions(self, action: Any, agents: int = 1) -> Actions:
        """Convert and check one action or a batch. Unity would not report a wrong one."""
        size, branches = self._actions.continuous, self._actions.branches
        try:
            if size and branches:
                values, choices = action["continuous"], action["discrete"]
            else:
                values, choices = (action, ()) if size else ((), action)
            continuous = np.asarray(values, np.float32).reshape(agents, size)
            discrete = np.asarray(choices, np.float64).reshape(agents, len(branches))
        except (LookupError, TypeError, ValueError) as error:
            raise self._misfit(action, agents) from error
        is_choice = (discrete >= 0) & (discrete < branches) & (discrete == discrete.round())
        if np.isnan(continuous).any() or not is_choice.all():
            raise self._misfit(action, agents)
        return Actions(continuous.clip(-1, 1), discrete.astype(np.int64))

    def _misfit(self, action: Any, agents: int) -> GameError:
        each = f" for each of {agents} agents" if agents > 1 else ""
        return GameError(
            f"The action {action!r} does not fit. Give a value of {self.action}{each}."
        )


def _box(sensor: SensorSpec) -> spaces.Box:
    if sensor.dtype == "uint8":
        return spaces.Box(0, 255, sensor.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, sensor.shape, np.float32)


def _action_space(spec: ActionSpec) -> spaces.Space[Any]:
    continuous = spaces.Box(-1, 1, (spec.continuous,), np.float32)
    if not spec.branches:
        return continuous
    discrete: spaces.Space[Any] = (
        spaces.Discrete(spec.branches[0])
        if len(spec.branches) == 1
        else spaces.MultiDiscrete(list(spec.branches))
    )
    return spaces.Dict(continuous=continuous, discrete=discrete) if spec.continuous else discrete
