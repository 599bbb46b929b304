"""Stepping separate `gymnasium.Env`s in turn.

This skips `SyncVectorEnv`, which spends longer on merging infos and copying observations than a
small environment does on its step, and cannot give each episode its own reset options.
"""

from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.envs.gymnasium.layers import (
    mask_methods,
    warn_if_mask_is_hidden,
)
from tiltyard.envs.gymnasium.masks import MaskReader, Methods
from tiltyard.envs.gymnasium.normalizers import switch_off_normalizers
from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.envs.gymnasium.returns import (
    RESET,
    Info,
    call,
    open_copy,
    read_info,
    read_step,
    reset_with,
    unpack,
)
from tiltyard.envs.gymnasium.stacking import declared_stack, may_hide_stack
from tiltyard.envs.gymnasium.stepper import Agents, Stepper, View
from tiltyard.envs.rendering import VideoFrames, render_rgb
from tiltyard.envs.sampling import Among
from tiltyard.errors import GameError
from tiltyard.specs import BehaviorSpec

Factory = Callable[[], gymnasium.Env[Any, Any]]

_OTHER_KINDS = {
    "gym": " This one is written for old Gym. Port it, or wrap it with Shimmy.",
    "pettingzoo": " Name a PettingZoo game as env='pettingzoo:MODULE:FUNCTION'.",
}


class _Copy:
    """One environment, and what it last returned."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env = env
        self.observation: Any = None
        self.info: Info = {}
        self.mask_methods: Methods = {}

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        is_first = self.observation is None
        self.observation, info = unpack("reset()", reset_with(self.env, seed, options), RESET)
        self.info = read_info(info, "reset()")
        if is_first:  # only now, since a reset may be what sets an attribute
            self.mask_methods = mask_methods(self.env)

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """Returns the reward, `terminated` and `truncated`."""
        result = call("step()", self.env.step, action)
        observation, reward, terminated, truncated, self.info = read_step(result)
        if observation is not None or not (terminated or truncated):  # some games end with None
            self.observation = observation
        return reward, terminated, truncated


class CopiesStepper(Stepper):
    def __init__(self, make: Factory, copies: int, seed: int, among: Among = None) -> None:
        super().__init__(copies, seed, among)
        self._copies: list[_Copy] = []
        with ExitStack() as opened:
            for _ in range(copies):
                self._copies.append(self._another(make))
                opened.callback(self._copies[-1].env.close)
            env = self._copies[0].env
            observed: Any = getattr(env, "observation_space", None)
            actions: Any = getattr(env, "action_space", None)
            raw, *_ = [switch_off_normalizers(x.env, tell=x.env is env) for x in self._copies]
            self.observations = ObservationCodec(
                observed if raw is None else raw, declared_stack(env), normalize=raw is not None
            )
            self._actions, self.action_space = ActionCodec(actions), actions
            self._masks = MaskReader(observed, actions)
            self.spec = BehaviorSpec(self.observations.sensors, self._actions.spec)
            self.unscaled = self.observations.unscaled
            self.may_hide_stacks = any(map(may_hide_stack, self.spec.sensors))
            self._opened = opened.pop_all()

    def step(self, actions: Actions | None) -> Steps:
        assert actions is not None, "every copy restarts at once, so all are always waiting"
        pairs = zip(self._copies, self._actions.decode(actions), strict=True)
        rewards, terminated, truncated = zip(
            *[each.step(move) for each, move in pairs], strict=True
        )
        self.after_step()
        has_ends = any(terminated) or any(truncated)
        finished = {agent for agent, flag in enumerate(terminated) if flag} if has_ends else ()
        # Encoded before any reset, which may overwrite the arrays that a step returned.
        seen, mask = self._view(self._copies, "step()", finished)
        reward = np.array(rewards, np.float32)
        steps = Steps(0, self._everyone, seen, reward, np.array(terminated, np.bool_), mask)
        for agent, each in enumerate(self._copies):
            if each.info:
                self._info_stats.add(agent, each.info)
        if not has_ends:
            return steps
        (ended,) = np.logical_or(terminated, truncated).nonzero()
        self._report(ended)
        return self._roll_over(steps, ended, self._restart(ended))

    def given_observations(self) -> Sequence[Any]:
        return [each.observation for each in self._copies]

    def render(self, agent: int) -> VideoFrames:
        return render_rgb(self._copies[agent].env)

    def close(self) -> None:
        self._opened.close()

    def _another(self, make: Factory) -> _Copy:
        env = open_copy(lambda: call("factory", make), len(self._copies))
        if not isinstance(env, gymnasium.Env) or any(env is old.env for old in self._copies):
            packages = {base.__module__.partition(".")[0] for base in type(env).__mro__}
            advice = "".join(_OTHER_KINDS.get(package, "") for package in sorted(packages))
            raise GameError(
                f"The factory returned {env}. It must build a new gymnasium.Env each time.{advice}"
            )
        return _Copy(env)

    def _reset_all(self, first_seed: int | None) -> View:
        is_first = self._copies[0].observation is None
        seen, mask = self._restart(self._everyone, first_seed)
        if is_first and mask is None and not self._masks.is_observed:
            warn_if_mask_is_hidden(self._copies[0].env)
        return seen, mask

    def _restart(self, who: Agents, first_seed: int | None = None) -> View:
        copies = []
        for agent in who.tolist():
            copies.append(each := self._copies[agent])
            seed = next(self.seeds) if first_seed is None else first_seed + agent
            each.reset(seed, self._draws.reset_options(agent))
            self._info_stats.add(agent, each.info)
        return self._view(copies, "reset()")

    def _view(self, copies: Sequence[_Copy], method: str, finished: Container[int] = ()) -> View:
        observations = [each.observation for each in copies]
        infos, methods = [each.info for each in copies], [each.mask_methods for each in copies]
        seen = self.observations.encode(observations, method)
        return seen, self._masks.read(observations, infos, methods, finished)
