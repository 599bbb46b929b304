"""Adding up what each side of a game earns under self-play, whoever plays it."""

from collections import defaultdict

import numpy as np

from tiltyard.acting.agents import AgentTable
from tiltyard.acting.outcomes import Side
from tiltyard.envs.environment import PLAYER_SHIFT, Steps, Who


class Sides:
    def __init__(self) -> None:
        # By behavior. In a turn-based game, points can be won or lost before one's first turn.
        self._agents = defaultdict[str, AgentTable](lambda: AgentTable(0, counts_first_reward=True))
        self._groups: dict[int, Side] = {}  # of which a member has ended. One may span behaviors
        self._ended: dict[Side, int] = {}  # with their groups

    def add(self, behavior: str, steps: Steps) -> None:
        agents = self._agents[behavior]
        _, episodes = agents.tally(agents.assign(steps), steps)
        if not steps.ended:
            return
        lasts = np.nan_to_num(steps.total_reward[: steps.ended])
        if not (episodes or lasts.any()):  # Unity may end an episode twice
            return
        # An agent that ends before its first turn has no episode, and only its last reward.
        own, shared = lasts.astype(np.float64), np.zeros(steps.ended)
        outlived = np.zeros(steps.ended, bool)
        if episodes:
            own[episodes.rows], shared[episodes.rows] = episodes.reward, episodes.group_reward
            outlived[episodes.rows] = episodes.outlived
        for row, team in enumerate(steps.teams[: steps.ended].tolist()):
            group = 0 if steps.group_id is None else int(steps.group_id[row])
            side = self._groups.setdefault(group, Side(team)) if group else Side(team)
            agent = behavior, int(steps.agent_id[row])
            side.pay(agent, float(own[row]), float(shared[row]))
            if not outlived[row]:
                side.end(agent, float(lasts[row]), terminated=bool(steps.terminated[row]))
                self._ended[side] = group

    def take_ended(self) -> list[Side]:
        ended, self._ended = self._ended, {}
        for group in ended.values():
            self._groups.pop(group, None)
        return list(ended)

    def remove(self, behavior: str, who: Who) -> None:
        self._agents[behavior].remove(who)
        groups = self._groups.items()
        self._groups = {k: side for k, side in groups if who not in (None, k >> PLAYER_SHIFT)}
