"""A game with one agent as a Gymnasium environment."""

import logging
from collections.abc import Sequence
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mlagents_envs._internals import alias
from mlagents_envs.base_env import (
    ActionTuple,
    BaseEnv,
    DecisionSteps,
    DimensionProperty,
    TerminalSteps,
)
from tiltyard.system.installation import explain_missing_names

logger = logging.getLogger(__name__)


class UnityGymException(gymnasium.error.Error):
    """The game does not suit Gymnasium's interface, or that was misused."""


class ActionFlattener:
    """Numbers every combination of the branches' choices, with the last branch changing fastest."""

    def __init__(self, branched_action_space: Sequence[int]) -> None:
        combinations = product(*map(range, branched_action_space))
        self.action_lookup = dict(enumerate(map(list, combinations)))
        self.action_space: spaces.Discrete[Any] = spaces.Discrete(len(self.action_lookup))

    def lookup_action(self, action: Any) -> list[int]:
        return self.action_lookup[np.asarray(action).item()]


class UnityToGymWrapper(gymnasium.Env[Any, Any]):
    """The observation is the first image or, with no image, all the vectors joined.

    `allow_multiple_obs` makes it a tuple of each image and then the vectors. `uint8_visual` gives
    images from 0 to 255. `flatten_branched` turns several branches into one `Discrete` space.
    """

    reward_range = (-np.inf, np.inf)
    # Scripts read and replace the spaces under these names.
    _observation_space, _action_space = alias("observation_space"), alias("action_space")

    def __init__(
        self,
        unity_env: BaseEnv,
        uint8_visual: bool = False,
        flatten_branched: bool = False,
        allow_multiple_obs: bool = False,
        action_space_seed: int | None = None,
    ) -> None:
        self._env, self._is_open = unity_env, True
        self.uint8_visual, self._allow_multiple_obs = uint8_visual, allow_multiple_obs
        while not unity_env.behavior_specs:
            unity_env.step()
        if len(unity_env.behavior_specs) > 1:
            raise UnityGymException(
                f"The game has the behaviors {', '.join(unity_env.behavior_specs)}, and Gymnasium "
                "allows one. Use UnityParallelEnv, or tiltyard.wrappers.UnityGymEnv to choose one."
            )
        ((self.name, self.group_spec),) = unity_env.behavior_specs.items()
        sensors = self.group_spec.observation_specs
        self._images = [index for index, each in enumerate(sensors) if len(each.shape) == 3]
        self._vectors = [index for index, each in enumerate(sensors) if len(each.shape) == 1]
        self.observation_space = self._make_observation_space()

        actions = self.group_spec.action_spec
        is_flat = flatten_branched and actions.discrete_size > 1
        self._flattener = ActionFlattener(actions.discrete_branches) if is_flat else None
        self.action_size = actions.continuous_size or actions.discrete_size
        self.action_space = self._make_action_space()
        self.action_space.seed(action_space_seed)

        self.metadata = {"render_modes": ["rgb_array"] if self._images else []}
        self.render_mode = "rgb_array" if self._images else None
        self.visual_obs: NDArray[Any] | None = None  # the first image, as last observed
        self.game_over = False
        self._restart()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`seed` does not reach the game, which takes only `UnityEnvironment(seed=...)`."""
        super().reset(seed=seed)
        return self._restart()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.game_over:
            raise UnityGymException("The episode has ended. Call reset() before the next step().")
        self._env.set_actions(self.name, self._read_action(action))
        while True:
            self._env.step()
            deciding, ended = self._steps()
            if steps := ended or deciding:
                break
        self.game_over = bool(ended)
        truncated = bool(ended.interrupted.any())
        terminated = self.game_over and not truncated
        return self._observe(steps), float(steps.reward[0]), terminated, truncated, {"step": steps}

    def render(self) -> Any:
        """The first image as [height, width, 3] bytes. Of stacked frames, it is the newest."""
        if (image := self.visual_obs) is None:
            return None
        axes = self.group_spec.observation_specs[self._images[0]].dimension_property
        if axes[0] != DimensionProperty.TRANSLATIONAL_EQUIVARIANCE:
            image = np.moveaxis(image, 0, -1)
        image = image[..., [-1, -1, -1] if image.shape[-1] % 3 else [-3, -2, -1]]
        return image if self.uint8_visual else _as_bytes(image)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._env.close()

    def _make_observation_space(self) -> spaces.Space[Any]:
        sensors = self.group_spec.observation_specs
        high, dtype = (255, np.uint8) if self.uint8_visual else (1, np.float32)
        boxes = [spaces.Box(0, high, sensors[index].shape, dtype) for index in self._images]
        if size := sum(sensors[index].shape[0] for index in self._vectors):
            boxes.append(spaces.Box(-np.inf, np.inf, (size,), np.float32))
        if not boxes:
            raise UnityGymException(f"{self.name} has no image and no vector. Give it a sensor.")
        if entities := [each.name for each in sensors if len(each.shape) == 2]:
            logger.warning(
                "The observation leaves out %s. Read buffer sensors from info['step'].obs.",
                ", ".join(entities),
            )
        if len(boxes) > 1 and not self._allow_multiple_obs:
            logger.warning("The observation is only the first image. Pass allow_multiple_obs=True.")
        self._part_count = len(boxes)
        return spaces.Tuple(boxes) if self._allow_multiple_obs else boxes[0]

    def _make_action_space(self) -> spaces.Space[Any]:
        actions = self.group_spec.action_spec
        if actions.is_continuous():
            return spaces.Box(-1, 1, (actions.continuous_size,), np.float32)
        if not actions.is_discrete():
            raise UnityGymException(
                f"The actions of {self.name} ({actions}) are not all of one kind. "
                "Use tiltyard.wrappers.UnityGymEnv."
            )
        if self._flattener:
            return self._flattener.action_space
        first, *others = actions.discrete_branches
        return spaces.MultiDiscrete([first, *others]) if others else spaces.Discrete(first)

    def _restart(self) -> tuple[Any, dict[str, Any]]:
        self._env.reset()
        while not (deciding := self._steps()[0]):
            self._env.step()
        self.game_over = False
        return self._observe(deciding), {"step": deciding}

    def _steps(self) -> tuple[DecisionSteps, TerminalSteps]:
        steps = self._env.get_steps(self.name)
        if (count := max(len(each.agent_id_to_index) for each in steps)) > 1:
            raise UnityGymException(
                f"{self.name} has {count} agents, and Gymnasium allows one. "
                "Use UnityParallelEnv, or tiltyard.wrappers.UnityVectorEnv."
            )
        return steps

    def _read_action(self, action: Any) -> ActionTuple:
        try:
            values = self._flattener.lookup_action(action) if self._flattener else action
            row = np.reshape(values, (1, self.action_size))
        except (KeyError, ValueError):
            raise UnityGymException(
                f"The action {action!r} is not in {self.action_space}."
            ) from None
        is_continuous = self.group_spec.action_spec.is_continuous()
        return ActionTuple(continuous=row) if is_continuous else ActionTuple(discrete=row)

    def _observe(self, steps: DecisionSteps | TerminalSteps) -> Any:
        parts: list[NDArray[Any]] = [steps.obs[index][0] for index in self._images]
        if self.uint8_visual:
            parts = [_as_bytes(image) for image in parts]
        self.visual_obs = parts[0] if parts else None
        if len(parts) < self._part_count:
            parts.append(np.concatenate([steps.obs[index][0] for index in self._vectors]))
        return tuple(parts) if self._allow_multiple_obs else parts[0]


def _as_bytes(image: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(image * 255, np.uint8)


__getattr__ = explain_missing_names(
    __name__, ["GymStepResult"], "step() returns Gymnasium's tuple of five values."
)
