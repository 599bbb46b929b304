"""Stepping a ready `VectorEnv`, in whichever autoreset mode it has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.envs.gymnasium.layers import (
    warn_if_mask_is_hidden,
)
from tiltyard.envs.gymnasium.mask_forms import Flags
from tiltyard.envs.gymnasium.masks import MaskReader, naming
from tiltyard.envs.gymnasium.normalizers import switch_off_normalizers
from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.envs.gymnasium.returns import (
    RESET,
    STEP,
    call,
    read_info,
    refuse,
    unpack,
)
from tiltyard.envs.gymnasium.stacking import declared_stack, may_hide_stack
from tiltyard.envs.gymnasium.stepper import Agents, Stepper, View, select
from tiltyard.envs.gymnasium.vector_parts import (
    Infos,
    MaskMethods,
    entry,
    without,
)
from tiltyard.envs.rendering import VideoFrames, render_rgb
from tiltyard.envs.sampling import Among
from tiltyard.errors import ConfigError, GameError
from tiltyard.specs import BehaviorSpec


class VectorStepper(Stepper):
    def __init__(self, env: VectorEnv[Any, Any, Any], seed: int, among: Among = None) -> None:
        super().__init__(env.num_envs, seed, among)
        self._env = env
        self._all = np.ones(env.num_envs, np.bool_)
        core = env.unwrapped
        # The attribute comes first, since metadata can be one dict shared by a whole class.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(core, "autoreset_mode", declared))
        stack = declared_stack(core.envs[0]) if isinstance(core, SyncVectorEnv) else 1
        if not (hasattr(env, "single_observation_space") and hasattr(env, "single_action_space")):
            raise GameError(
                f"The VectorEnv {type(core).__name__} lacks single_observation_space or "
                "single_action_space. Give it both. A PettingZoo game needs no conversion: name it "
                "as pettingzoo:MODULE."
            )
        if getattr(core, "batch_size", None) in range(1, env.num_envs):  # as in ALE and EnvPool
            raise ConfigError(
                f"{type(core).__name__} is in asynchronous mode, where a step reaches only some of "
                f"its {env.num_envs} environments. Build it without batch_size."
            )
        raw = switch_off_normalizers(env)
        observed = env.single_observation_space if raw is None else raw
        self.observations = ObservationCodec(observed, stack, normalize=raw is not None)
        self._actions = ActionCodec(env.single_action_space)
        self.spec = BehaviorSpec(self.observations.sensors, self._actions.spec)
        self.unscaled = self.observations.unscaled
        self.action_space = env.single_action_space
        self._batch: Any = None  # the latest observations
        self.may_hide_stacks = any(map(may_hide_stack, self.spec.sensors))
        self._masks = MaskReader(env.single_observation_space, env.single_action_space)
        self._mask_methods: MaskMethods | None = None  # found after the first reset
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
        result = call("step()", self._env.step, self._actions.decode_batch(self._latest))
        batch, reward, terminated, truncated, infos = unpack("step()", result, STEP)
        self._batch = batch
        self.after_step()
        reward = self._column(reward, "the reward", np.float32)
        terminated = self._column(terminated, "terminated", np.bool_)
        over = terminated | self._column(truncated, "truncated", np.bool_)
        infos = self._read_infos(infos, "step()")
        has_reset = self._mode is AutoresetMode.SAME_STEP
        seen = self.observations.encode_batch(batch)
        mask = self._read_masks(batch, infos, self._all if has_reset else ~terminated)
        steps = Steps(0, self._everyone, seen, reward, terminated, mask)
        self._tally_step(infos, over)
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
        finals = self.observations.encode([entry(infos, "final_obs", each) for each in ended])
        for column, final in zip(seen, finals, strict=True):
            column[ended] = final
        return self._roll_over(steps, ended, first)

    def given_observations(self) -> Sequence[Any]:
        return list(iterate(self._env.observation_space, self._batch))

    def render(self, agent: int) -> VideoFrames:
        return render_rgb(self._env, agent)

    def close(self) -> None:
        if not self._env.unwrapped.closed:
            self._env.close()

    def _reset_all(self, first_seed: int | None) -> View:
        self._waiting[:] = True
        is_first = self._mask_methods is None
        batch, mask = self._reset(self._all, first_seed, self._draws.reset_options())
        if is_first and mask is None and not self._masks.is_observed:
            core = self._env.unwrapped
            warn_if_mask_is_hidden(core.envs[0] if isinstance(core, SyncVectorEnv) else self._env)
        if self._has_parameters:  # that reset gave everyone the same draw
            self._info_stats.clear()
            return self._restart(self._everyone)
        return self.observations.encode_batch(batch, "reset()"), mask

    def _restart(self, who: Agents) -> View:
        # One reset takes one set of options, so each draw needs a reset of its own.
        allowed = None
        for group in who[:, None] if self._has_parameters else who[None]:
            chosen = np.isin(self._everyone, group)
            options = (self._draws.reset_options() or {}) | {"reset_mask": chosen}
            batch, mask = self._reset(chosen, None, options)
            if mask is not None:
                allowed = mask if allowed is None else allowed & mask
        seen = tuple(column[who] for column in self.observations.encode_batch(batch, "reset()"))
        return seen, None if allowed is None else allowed[who]

    def _reset(
        self, who: Flags, seed: int | None, options: dict[str, Any] | None
    ) -> tuple[Any, Flags | None]:
        result = call("reset()", self._env.reset, seed=seed, options=options)
        batch, infos = unpack("reset()", result, RESET)
        self._batch = batch
        infos = self._read_infos(infos, "reset()")
        self._mask_methods = self._mask_methods or MaskMethods(self._env)
        self._tally(infos, who)
        return batch, self._read_masks(batch, infos, who)

    def _column(self, values: Any, name: str, dtype: type) -> NDArray[Any]:
        try:
            return np.array(values, dtype).reshape(self._env.num_envs)
        except (TypeError, ValueError):
            refuse("step()", values, name, "one value for each environment")

    def _read_infos(self, infos: Any, method: str) -> Infos:
        if isinstance(infos, list | tuple) and len(infos) == self._env.num_envs:
            return [read_info(each, method) for each in infos]
        return read_info(infos, method)

    def _read_masks(self, batch: Any, infos: Infos, who: Flags) -> Flags | None:
        """A row for every environment. Those not in `who` allow everything."""
        assert self._mask_methods is not None
        agents = range(self._env.num_envs)
        if not isinstance(infos, list):
            keys = [key for key in infos if naming(key) is not None]
            if not (keys or self._masks.is_observed or self._mask_methods.exist):
                return None
            infos = [{key: entry(infos, key, agent) for key in keys} for agent in agents]
        observations: Sequence[Any] = agents  # never looked at, unless they hold a mask
        if self._masks.is_observed:
            observations = list(iterate(self._env.observation_space, batch))
        others = set(np.flatnonzero(~who).tolist())
        return self._masks.read(observations, infos, self._mask_methods.for_one_step(), others)

    def _tally_step(self, infos: Infos, over: Flags) -> None:
        (ended,) = over.nonzero()
        if self._mode is not AutoresetMode.SAME_STEP or not len(ended):
            self._tally(infos, self._all)
            self._report(ended)
            return
        # An ended agent's info is that of its reset, but for what vector wrappers have added.
        for agent in ended.tolist():
            self._info_stats.add(agent, entry(infos, "final_info", agent) or {})
            self._info_stats.add(agent, {"episode": entry(infos, "episode", agent)})
        self._report(ended)
        self._tally(without(infos, "episode"), self._all)

    def _tally(self, infos: Infos, who: Flags) -> None:
        if isinstance(infos, list):
            for agent in np.flatnonzero(who).tolist():
                self._info_stats.add(agent, infos[agent])
        else:
            self._info_stats.add_merged(infos, who)
