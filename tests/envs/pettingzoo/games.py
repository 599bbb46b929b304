"""Small PettingZoo games whose every observation and reward can be worked out by hand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Echo(ParallelEnv):
    """Agents live through scripted spans, see their last action, and earn 10 * time + number.

    A span is [first step, last step, whether that is a termination].
    """

    def __init__(self, spans=None):
        self.metadata = {}
        self.spans = spans or {"red_0": [0, 3, False], "red_1": [0, 3, False]}
        self.possible_agents = list(self.spans)
        self.options = {}
        # Reused on purpose, as real games do.
        self._clocks = {agent: np.zeros(3, np.float32) for agent in self.spans}

    def observation_space(self, agent):
        return spaces.Dict(clock=spaces.Box(0, 99, (3,)), echo=spaces.Box(-9, 9, (4,)))

    def action_space(self, agent):
        return spaces.Dict(aim=spaces.Box(-1, 1, (2,)), pick=spaces.MultiDiscrete([3, 4]))

    def reset(self, seed=None, options=None):
        self.time, self.level = 0, (options or {}).get("level", 0)
        self.agents = [agent for agent, span in self.spans.items() if span[0] == 0]
        return self._observe(self.agents, {}), self._infos(self.agents)

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(action in self.action_space(agent) for agent, action in actions.items())
        self.time += 1
        present = [agent for agent, span in self.spans.items() if span[0] <= self.time <= span[1]]
        self.agents = [agent for agent in present if self.time < self.spans[agent][1]]
        over = {agent: agent not in self.agents for agent in present}
        return (
            self._observe(present, actions),
            {agent: 10 * self.time + self.possible_agents.index(agent) for agent in present},
            {agent: over[agent] and self.spans[agent][2] for agent in present},
            over,  # so a termination has both flags
            self._infos(present),
        )

    def _observe(self, agents, actions):
        seen = {}
        for agent in agents:
            self._clocks[agent][:] = self.time, self.possible_agents.index(agent), self.level
            action = actions.get(agent, {"aim": (0, 0), "pick": (0, 0)})
            echo = np.array([*action["aim"], *action["pick"]], np.float32)
            seen[agent] = {"clock": self._clocks[agent], "echo": echo}
        return seen

    def _infos(self, agents):
        first = np.arange(3) != self.time % 3
        return {agent: {"action_mask": (first, np.ones(4, np.int8))} for agent in agents}


class TurnBased(AECEnv):
    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.deal(seed)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[mover] = 0
        self._clear_rewards()
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        self.move(mover, action)
        self._accumulate_rewards()
        self._deads_step_first()


class Nim(TurnBased):
    """Take 1 to 3 stones from a pile; whoever takes the last wins. Leave a multiple of 4 to win."""

    def __init__(self, piles=(5, 6, 7, 9, 10, 11)):
        self.possible_agents = ["player_1", "player_2"]
        self._piles = piles

    def observation_space(self, agent):
        return spaces.Dict(pile=spaces.Discrete(12), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def observe(self, agent):
        return {"pile": self.pile, "action_mask": np.int8(np.arange(1, 4) <= self.pile)}

    def deal(self, seed):
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.pile = self._random.choice(self._piles)

    def move(self, mover, stones):
        assert 1 <= stones <= self.pile
        self.pile -= stones
        if not self.pile:
            self.rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)


class Ring(TurnBased):
    """Move n pays everyone 2 ** n. The third puts `b` out, and time is up after the fifth."""

    def __init__(self):
        self.possible_agents = ["a", "b", "c"]

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.array([self.moves], np.float32)

    def deal(self, seed):
        self.moves = 0

    def move(self, mover, action):
        self.moves += 1
        self.rewards = dict.fromkeys(self.agents, 2**self.moves)
        if self.moves == 3:
            self.terminations["b"] = True
        if self.moves == 5:
            self.truncations = dict.fromkeys(self.agents, True)


def env(game, **options):
    return {"echo": Echo, "nim": Nim, "ring": Ring, "dict": dict}[game](**options)
