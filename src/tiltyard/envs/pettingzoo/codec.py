"""Turns one behavior's `AgentStep`s into `Steps`, and `Actions` into the agents' moves."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.envs.gymnasium.masks import MaskReader
from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.envs.pettingzoo.matches import AgentStep
from tiltyard.specs import BehaviorSpec

MASK = "action_mask"


class AgentSlot(NamedTuple):
    """One agent of one copy of the game."""

    copy: int
    agent_id: int
    team: int
    group_id: int
    rewards_group: bool


Row = tuple[AgentSlot, AgentStep]


class AgentCodec:
    def __init__(self, observed: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
        sensed = observed
        if isinstance(observed, spaces.Dict) and MASK in observed.spaces:
            sensed = spaces.Dict([part for part in observed.spaces.items() if part[0] != MASK])
        self._observations = ObservationCodec(sensed)
        self._actions, self.action_space = ActionCodec(actions), actions
        self._masks = MaskReader(observed, actions)
        self.sensor_spaces = self._observations.spaces
        self.unscaled = self._observations.unscaled
        self.spec = BehaviorSpec(self._observations.sensors, self._actions.spec)
        self._waiting: Sequence[Row] = ()

    def read(self, rows: Sequence[Row]) -> Steps:
        ends = [row for row in rows if row[1].ended]
        self._waiting = [row for row in rows if not row[1].ended]
        slots, agent_steps = zip(*ends, *self._waiting, strict=True)
        _, agent_id, team, group_id, rewards_group = np.array(slots, np.int64).T.copy()
        reward = np.array([step.reward for step in agent_steps], np.float32)
        observations = [step.observation for step in agent_steps]
        infos = [step.info for step in agent_steps]
        methods = [step.mask_methods for step in agent_steps]
        return Steps(
            len(ends),
            agent_id,
            self._observations.encode(observations, agent_steps[0].method),
            np.where(rewards_group, np.float32(0), reward),
            np.array([step.terminated for step in agent_steps], np.bool_),
            # A finished game tends to forbid everything.
            self._masks.read(observations, infos, methods, finished=range(len(ends))),
            team,
            group_id,
            np.where(rewards_group, reward, np.float32(0)),
        )

    def observations(self) -> dict[int, Any]:
        """By the ids of the agents that are waiting."""
        return {slot.agent_id: step.observation for slot, step in self._waiting}

    def write(self, actions: Actions) -> Iterator[tuple[int, Hashable, Any]]:
        """Yield the copy of the game, the agent and the move for each row that was waiting."""
        moves = self._actions.decode(actions)
        for (slot, step), move in zip(self._waiting, moves, strict=True):
            yield slot.copy, step.agent, move
