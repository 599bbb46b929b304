"""Stepping separate `gymnasium.Env`s in turn.

This skips `SyncVectorEnv`, which spends longer on merging infos and copying observations than a
small environment does on its step, and cannot give each episode its own reset options.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.envs.gymnasium.stacking import declared_stack, probe_stacks
from tiltyard.envs.gymnasium.stepper import Agents, Stepper, View
from tiltyard.envs.rendering import VideoFrames, render_rgb
from tiltyard.errors import GameError
from tiltyard.specs import BehaviorSpec

Factory = Callable[[], gymnasium.Env[Any, Any]]


class CopiesStepper(Stepper):
    def __init__(self, make: Factory, copies: int, seed: int) -> None:
        super().__init__(copies, seed)
        self._envs: list[gymnasium.Env[Any, Any]] = []
        with ExitStack() as opened:

            def make_another() -> gymnasium.Env[Any, Any]:
                env = make()
                if not isinstance(env, gymnasium.Env) or any(env is old for old in self._envs):
                    raise GameError(
                        f"The factory returned {env}. It must build a new gymnasium.Env each time."
                    )
                return env

            for _ in range(copies):
                self._envs.append(make_another())
                opened.callback(self._envs[-1].close)
            env = self._envs[0]
            self._observations = ObservationCodec(env.observation_space, declared_stack(env))
            self._actions = ActionCodec(env.action_space)
            sensors = probe_stacks(make_another, self._observations)
            self.spec = BehaviorSpec(sensors, self._actions.spec)
            self._opened = opened.pop_all()

    def step(self, actions: Actions | None) -> Steps:
        assert actions is not None, "every copy restarts at once, so all are always waiting"
        pairs = zip(self._envs, self._actions.decode(actions), strict=True)
        results = [env.step(action) for env, action in pairs]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        # Encoded before any reset, which may overwrite the arrays that a step returned.
        seen, mask = self._view(observations, infos)
        reward = np.array(rewards, np.float32).reshape(len(rewards))
        steps = Steps(0, self._everyone, seen, reward, np.array(terminated, np.bool_), mask)
        if not (any(terminated) or any(truncated)):
            return steps
        (ended,) = np.logical_or(terminated, truncated).nonzero()
        return self._roll_over(steps, ended, self._restart(ended))

    def render(self) -> VideoFrames:
        return render_rgb(self._envs[0])

    def close(self) -> None:
        self._opened.close()

    def _reset_all(self, first_seed: int | None) -> View:
        return self._restart(self._everyone, first_seed)

    def _restart(self, who: Agents, first_seed: int | None = None) -> View:
        seeds = [None if first_seed is None else first_seed + agent for agent in who.tolist()]
        results = map(self._reset_one, who.tolist(), seeds)
        return self._view(*zip(*results, strict=True))

    def _reset_one(self, agent: int, seed: int | None) -> tuple[Any, dict[str, Any]]:
        options = self._draws.reset_options()
        try:
            return self._envs[agent].reset(seed=seed, options=options)
        except Exception as error:
            if not options:
                raise  # a fault in the environment's own code, whose author needs the traceback
            raise GameError(
                f"The environment failed to reset with the options {options} "
                f"({type(error).__name__}: {error}). They come from environment_parameters."
            ) from error

    def _view(self, observations: tuple[Any, ...], infos: tuple[dict[str, Any], ...]) -> View:
        masks = [info.get("action_mask") for info in infos] if any(infos) else ()
        return self._observations.encode(observations), self._actions.encode_masks(masks)
