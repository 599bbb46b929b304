"""How well a game's agents are doing, as the game sees it."""

import math

import numpy as np

from tiltyard.envs.environment import Steps


class RecentReturns:
    """Each agent's latest returns, group rewards included: at least `episodes` of them in all.

    A window over the whole game would not do. Agents that never fail finish together, at the time
    limit, and would fill it with their successes however many others had failed.
    """

    def __init__(self, agents: int, episodes: int) -> None:
        self._so_far = np.zeros(agents)
        self._latest = np.full((agents, math.ceil(episodes / agents)), np.nan)
        self._finished = np.zeros(agents, np.intp)

    @property
    def mean(self) -> float:
        """NaN until every agent has finished its share."""
        return float(self._latest.mean())

    def add(self, steps: Steps) -> None:
        reward = steps.reward if steps.group_reward is None else steps.reward + steps.group_reward
        if steps.ended:
            ended = steps.agent_id[: steps.ended]
            slots = self._finished[ended] % self._latest.shape[1]
            self._latest[ended, slots] = self._so_far[ended] + reward[: steps.ended]
            self._so_far[ended] = 0
            self._finished[ended] += 1
        self._so_far[steps.agent_id[steps.ended :]] += reward[steps.ended :]

    def drop_open_episodes(self) -> None:
        self._so_far[:] = 0
