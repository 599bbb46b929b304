"""All agents of one Unity behavior as a Gymnasium `VectorEnv`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.unity.side_channels import IncomingMessage, SideChannel
from tiltyard.errors import ConfigError
from tiltyard.wrappers.game_handle import Build, GameHandle, LaunchOptions
from tiltyard.wrappers.lockstep import Lockstep
from tiltyard.wrappers.spaces import Spaces


class UnityVectorEnv(VectorEnv[Any, Any, Any]):
    """A sub-environment for each agent of one behavior, in each of `players` copies of a build.

    The agents must decide together. Agents of other behaviors idle.
    """

    def __init__(
        self,
        path: Build = None,
        *,
        behavior: str | None = None,
        players: int = 1,
        **launch: Unpack[LaunchOptions],
    ) -> None:
        if not isinstance(players, int) or players < 1:
            raise ConfigError(f"players must be a whole number above 0, not {players!r}.")
        if path is None and players > 1:
            raise ConfigError("The Editor is one player. Give the path of a build, or players=1.")
        # Unity starts an agent's next episode by itself, and will not hold it back for a step.
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._opened = ExitStack()
        self._channels = launch.get("side_channels", ())
        self._relays = [[_Relay(each) for each in self._channels] for _ in range(players)]
        self._relay_messages()
        self._games: list[GameHandle] = []
        with ExitStack() as opened:
            for index, relays in enumerate(self._relays):
                self._games.append(GameHandle(path, **_options_for(index, launch, relays)))
                opened.callback(self._games[-1].close)
            self.behavior = behavior or self._games[0].only_behavior()
            self._locksteps = [Lockstep(game, self.behavior) for game in self._games]
            self._opened = opened.pop_all()

        self._spec = self._games[0].specs[self.behavior]
        self._spaces = Spaces(self._spec)
        bounds = np.cumsum([0, *(each.size for each in self._locksteps)]).tolist()
        self._slices = list(map(slice, bounds, bounds[1:]))
        self.num_envs = bounds[-1]
        self.single_observation_space = self._spaces.observation
        self.single_action_space = self._spaces.action
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`seed` relaunches the builds. `options` are environment parameters."""
        if isinstance(seed, Sequence) or "reset_mask" in (options or {}):
            raise ConfigError("Unity resets a whole scene. Give one seed, and no reset_mask.")
        super().reset(seed=seed)
        self._relay_messages()
        for index, game in enumerate(self._games):
            game.reset(None if seed is None else seed + index, options)
        view = self._view([each.begin() for each in self._locksteps])
        self._is_running = True
        return view

    def step(
        self, actions: Any
    ) -> tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]:
        if not self._is_running:
            raise ResetNeeded("No episode is under way. Call reset() first.")
        given = self._spaces.read_actions(actions, self.num_envs)
        self._relay_messages()
        self._is_running = False  # A failure from here on leaves the players out of step.
        for lockstep, rows in zip(self._locksteps, self._slices, strict=True):
            lockstep.send(Actions(given.continuous[rows], given.discrete[rows]))
        decisions, ends = zip(*(each.receive() for each in self._locksteps), strict=True)
        self._is_running = True

        observations, infos = self._view(decisions)
        reward = np.concatenate([steps.total_reward for steps in decisions], dtype=np.float64)
        terminated, truncated = np.zeros((2, self.num_envs), np.bool_)
        for rows, ended in zip(self._slices, ends, strict=True):
            for slot, last in ended.items():
                env = rows.start + slot
                reward[env] = last.total_reward[0]
                terminated[env], truncated[env] = last.terminated[0], not last.terminated[0]
                final = {"final_obs": self._spaces.observe(last, 0), "final_info": {}}
                infos = self._add_info(infos, final, env)
        return observations, reward, terminated, truncated, infos

    def close_extras(self, **kwargs: Any) -> None:
        self._opened.close()

    def _view(self, decisions: Sequence[Steps]) -> tuple[Any, dict[str, Any]]:
        sensors = zip(*(steps.observations for steps in decisions), strict=True)
        observations = self._spaces.pack([np.concatenate(parts) for parts in sensors])
        if not self._spec.actions.branches:
            return observations, {}
        masks = [self._spec.actions.allowed(each.action_mask, len(each)) for each in decisions]
        return observations, {
            "action_mask": np.concatenate(masks, dtype=np.int8),
            "_action_mask": np.ones(self.num_envs, np.bool_),
        }

    def _relay_messages(self) -> None:
        for index, channel in enumerate(self._channels):
            for relays in self._relays:
                relays[index].message_queue += channel.message_queue
            channel.message_queue.clear()


class _Relay(SideChannel):
    """One player's copy of a shared channel. Sending empties a queue, so each needs its own."""

    def __init__(self, channel: SideChannel) -> None:
        super().__init__(channel.channel_id)
        self._channel = channel

    def on_message_received(self, msg: IncomingMessage) -> None:
        self._channel.on_message_received(msg)


def _options_for(index: int, launch: LaunchOptions, relays: Sequence[_Relay]) -> LaunchOptions:
    options: LaunchOptions = {**launch, "side_channels": relays}
    if (seed := launch.get("seed")) is not None:
        options["seed"] = seed + index
    if (port := launch.get("port")) is not None:
        options["port"] = port + index
    if (folder := launch.get("log_folder")) is not None:
        options["log_folder"] = Path(folder, str(index))
    return options
