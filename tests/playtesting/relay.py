"""Two runners take turns, and may not step back from 0. When both reach 3, one turns to NaN."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Relay(AECEnv):
    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Box(0, 20, (2,)), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "player_0"
        self.rewards = self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.places, self.turn = np.zeros(2, "f"), 0

    def observe(self, agent):
        seen = self.places[:: 1 if agent == "player_0" else -1].copy()
        return {"observation": seen, "action_mask": np.array([seen[0] != 0, 1], np.int8)}

    def step(self, action):
        if action is None:
            self.agent_selection = self.agents[1 - self.agents.index(self.agent_selection)]
            return
        assert self.observe(self.agent_selection)["action_mask"][action]
        self.places[self.turn % 2] += 2 * action - 1
        if (self.places == 3).all():
            self.places[0] = np.nan
        self.turn += 1
        self.agent_selection = self.agents[self.turn % 2]
        self.truncations = dict.fromkeys(self.agents, self.turn >= 20)


env = Relay
