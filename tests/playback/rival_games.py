"""Small PettingZoo games for matches, and models that always make one choice."""

from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv

from tests.networks.shapes import make_actor
from tiltyard.acting.export import export
from tiltyard.specs import ActionSpec, SensorSpec


def always(choice, folder, size=1):
    actor = make_actor([SensorSpec("x", (size,))], ActionSpec(branches=(3,)))
    bias = [x for name, x in actor.named_parameters() if name.endswith("bias") and len(x) == 3][-1]
    with torch.no_grad():
        bias[choice] = 100
    (path := folder / f"{choice}-{size}.onnx").write_bytes(export(actor).SerializeToString())
    return str(path)


class _Spaces:
    metadata: ClassVar = {}

    def observation_space(self, agent):
        return Box(0, 1, (2 if agent.startswith("keeper") else 1,))

    def action_space(self, agent):
        return Discrete(3)

    def observe(self, agent):
        return np.zeros(self.observation_space(agent).shape, np.float32)


class Hands(_Spaces, ParallelEnv):
    """Rock, paper, scissors between the first and the last agent. Teammates share the result."""

    def __init__(self, names="player_0+player_1", rounds=1, toll=0.0, first_wins=False, loss=-1):
        self.possible_agents, self._loss = names.split("+"), loss
        self._rounds, self._toll, self._first_wins = rounds, toll, first_wins

    def reset(self, seed=None, options=None):
        self.agents, self._round = list(self.possible_agents), 0
        self._first_wins = (options or {}).get("first_wins", self._first_wins)
        return {each: self.observe(each) for each in self.agents}, {}

    def step(self, actions):
        agents, self._round = self.agents, self._round + 1
        gain = 1 if self._first_wins else (0, 1, -1)[(actions[agents[0]] - actions[agents[-1]]) % 3]
        sides = {each: 1 if 2 * i < len(agents) else -1 for i, each in enumerate(agents)}
        is_over = self._round == self._rounds
        self.agents = [] if is_over else agents
        rewards = {each: max(side * gain, self._loss) - self._toll for each, side in sides.items()}
        seen = {each: self.observe(each) for each in agents}
        return seen, rewards, is_over and self._rounds == 1, is_over and self._rounds > 1, {}


class Fold(_Spaces, AECEnv):
    """Choice 0 gives up at once, even before the other has moved. Otherwise the higher one wins."""

    def __init__(self):
        self.possible_agents = ["player_0", "player_1"]

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self._bid = list(self.possible_agents), "player_0", None
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {each: {} for each in self.agents}

    def step(self, action):
        if action is None:
            self._was_dead_step(action)
        elif self._bid is None and action:
            self._bid, self.agent_selection = action, "player_1"
        else:
            gain = -1 if self._bid is None else np.sign(self._bid - action)
            self._cumulative_rewards = {"player_0": gain, "player_1": -gain}
            self.terminations = dict.fromkeys(self.agents, True)
