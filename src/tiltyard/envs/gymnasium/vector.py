"""Stepping a ready `VectorEnv`, in whichever autoreset mode it has."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.envs.gymnasium.stacking import declared_stack
from tiltyard.envs.gymnasium.stepper import Agents, Stepper, View, select
from tiltyard.envs.rendering import VideoFrames, render_rgb
from tiltyard.errors import ConfigError
from tiltyard.specs import BehaviorSpec


class VectorStepper(Stepper):
    def __init__(self, env: VectorEnv[Any, Any, Any], seed: int) -> None:
        super().__init__(env.num_envs, seed)
        self._env = env
        core = env.unwrapped
        # The attribute comes first, since metadata can be one dict shared by a whole class.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(core, "autoreset_mode", declared))
        stack = declared_stack(core.envs[0]) if isinstance(core, SyncVectorEnv) else 1
        self._observations = ObservationCodec(env.single_observation_space, stack)
        self._actions = ActionCodec(env.single_action_space)
        self.spec = BehaviorSpec(self._observations.sensors, self._actions.spec)
        self._has_parameters = False
        self._waiting = np.ones(env.num_envs, np.bool_)
        self._latest = Actions(
            np.zeros((env.num_envs, self.spec.actions.continuous), np.float32),
            np.zeros((env.num_envs, len(self.spec.actions.branches)), np.int64),
        )

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        if parameters and self._mode is not AutoresetMode.DISABLED:
            raise ConfigError(
                "Environment parameters are passed as reset options, which a VectorEnv that "
                "resets itself cannot take. Build it with autoreset_mode=AutoresetMode.DISABLED, "
                "or pass a function that makes one environment."
            )
        self._has_parameters |= bool(parameters)
        super().set_parameters(parameters)

    def step(self, actions: Actions | None) -> Steps:
        # An environment that spends this step on its reset ignores the stale action it gets.
        if actions is not None:
            self._latest.continuous[self._waiting] = actions.continuous
            self._latest.discrete[self._waiting] = actions.discrete
        batch, reward, terminated, truncated, info = self._env.step(
            self._actions.decode_batch(self._latest)
        )
        seen, mask = self._view(batch, info)
        steps = Steps(
            0, self._everyone, seen, np.array(reward, np.float32), np.array(terminated, bool), mask
        )
        over = np.logical_or(terminated, truncated)
        (ended,) = over.nonzero()
        if self._mode is AutoresetMode.NEXT_STEP:
            # Ended agents sit this decision out, and come back with their first observation.
            steps.reward[~self._waiting] = 0
            self._waiting = ~over
            return select(steps, ended, self._everyone[~over]) if len(ended) else steps
        if not len(ended):
            return steps
        if self._mode is AutoresetMode.DISABLED:
            return self._roll_over(steps, ended, self._restart(ended))
        # The step has already reset them, and left their last observations in the info.
        first = tuple(column[ended] for column in seen), None if mask is None else mask[ended]
        finals = self._observations.encode([info["final_obs"][agent] for agent in ended])
        for column, final in zip(seen, finals, strict=True):
            column[ended] = final
        return self._roll_over(steps, ended, first)

    def render(self) -> VideoFrames:
        return render_rgb(self._env)

    def close(self) -> None:
        if not self._env.unwrapped.closed:
            self._env.close()

    def _reset_all(self, first_seed: int | None) -> View:
        self._waiting[:] = True
        view = self._view(*self._env.reset(seed=first_seed, options=self._draws.reset_options()))
        # That reset gave everyone the same draw.
        return self._restart(self._everyone) if self._has_parameters else view

    def _restart(self, who: Agents) -> View:
        # One reset takes one set of options, so each draw needs a reset of its own.
        groups = who[:, None] if self._has_parameters else who[None]
        masks = []
        for group in groups:
            options = self._draws.reset_options() or {}
            options["reset_mask"] = np.isin(self._everyone, group)
            batch, info = self._env.reset(options=options)
            masks += [_entry(info, "action_mask", agent) for agent in group]
        seen = tuple(column[who] for column in self._observations.encode_batch(batch))
        return seen, self._actions.encode_masks(masks)

    def _view(self, batch: Any, info: dict[str, Any]) -> View:
        masked = range(self._env.num_envs if "action_mask" in info else 0)
        masks = [_entry(info, "action_mask", agent) for agent in masked]
        return self._observations.encode_batch(batch), self._actions.encode_masks(masks)


def _entry(info: Mapping[str, Any], key: str, agent: int) -> Any:
    """One environment's value from a merged info, where `_key` flags those that gave one."""
    if key not in info or (f"_{key}" in info and not info[f"_{key}"][agent]):
        return None
    if isinstance(values := info[key], Mapping):
        return {name: _entry(values, name, agent) for name in values}
    return values[agent]
