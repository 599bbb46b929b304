"""One Unity agent as a `gymnasium.Env`."""

from typing import Any, Unpack

import gymnasium

from tiltyard.envs.environment import Steps
from tiltyard.errors import GameError
from tiltyard.wrappers.game_handle import Build, GameHandle, LaunchOptions, closed_on_error
from tiltyard.wrappers.spaces import Spaces


class UnityGymEnv(gymnasium.Env[Any, Any]):
    """The only agent of one behavior, in the build at `path` or else in the Editor.

    A step lasts from one of its decisions to the next. Agents of other behaviors idle.
    """

    def __init__(
        self, path: Build = None, *, behavior: str | None = None, **launch: Unpack[LaunchOptions]
    ) -> None:
        with closed_on_error(GameHandle(path, **launch)) as self._game:
            self.behavior = behavior or self._game.only_behavior()
            self._first_decision()
            self._spaces = Spaces(self._game.specs[self.behavior])
        self.observation_space = self._spaces.observation
        self.action_space = self._spaces.action
        self._agent: int | None = None  # None between episodes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`seed` relaunches the build. `options` are environment parameters."""
        super().reset(seed=seed)
        self._game.reset(seed, options)
        steps = self._first_decision()
        row = steps.ended
        self._agent = int(steps.agent_id[row])
        return self._spaces.observe(steps, row), self._spaces.info(steps, row)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._agent is None:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        self._game.send({self.behavior: self._spaces.read_actions(action)})
        steps = next(self._game.steps_of(self.behavior))
        if steps.agent_id[0] != self._agent or len(steps) - steps.ended > 1:
            raise self._too_many_agents()
        terminated = bool(steps.terminated[0])
        if steps.ended:
            self._agent = None
        seen, info = self._spaces.observe(steps, 0), self._spaces.info(steps, 0)
        return (
            seen,
            float(steps.total_reward[0]),
            terminated,
            steps.ended > 0 and not terminated,
            info,
        )

    def close(self) -> None:
        self._game.close()

    def _first_decision(self) -> Steps:
        steps = self._game.first_decision(self.behavior)
        if len(steps) - steps.ended > 1:
            raise self._too_many_agents()
        return steps

    def _too_many_agents(self) -> GameError:
        return GameError(
            f"{self.behavior} has more than one agent. Use UnityVectorEnv or UnityParallelEnv, "
            "or build the scene with one."
        )
