"""What is known about each agent while its episode lasts."""

from collections.abc import Collection
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import PLAYER_SHIFT, Steps, Who
from tiltyard.experience.columns import Index
from tiltyard.experience.table import NO_ROW, Table


def among(who: Who, agents: Collection[int]) -> list[int]:
    if isinstance(who, set):
        return sorted(each for each in who if each in agents)
    return [each for each in agents if who in (None, each >> PLAYER_SHIFT)]


class Episodes(NamedTuple):
    """Those that ended in one `Steps`."""

    rows: Index  # where in those `Steps`
    reward: NDArray[np.float64]
    group_reward: NDArray[np.float64]
    length: Index  # in steps
    outlived: NDArray[np.bool_]  # by someone in the agent's group

    @property
    def group_results(self) -> NDArray[np.float64]:
        """Group rewards, without those of members that died before the group's episode was over."""
        return self.group_reward[~self.outlived]


class AgentTable:
    """Gives each waiting agent a slot: a row in these columns, which it keeps for one episode."""

    def __init__(self, memory_size: int, *, counts_first_reward: bool = False) -> None:
        self._counts_first_reward = counts_first_reward
        self._table = table = Table(64)
        self._slots: dict[int, int] = {}
        self._last: tuple[bytes, Index] | None = None
        self.memory = table.host_column("memory", "float32", (memory_size,))
        self._answers = table.host_column("answers", "int64")
        self._reward = table.host_column("reward", "float64")
        self._group_reward = table.host_column("group_reward", "float64")
        self._group = table.host_column("group", "int64")  # 0 on empty slots
        self.episode = table.host_column("episode", "int64")  # numbered as they begin
        self.episodes_begun = 0

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def oldest_episode(self) -> int:
        """The number of the earliest that is still under way."""
        numbers = self.episode.array[list(self._slots.values())]
        return int(numbers.min(initial=self.episodes_begun))

    def assign(self, steps: Steps) -> Index:
        """The slot for each row. An agent that ends before it ever decided has the empty NO_ROW."""
        key = steps.agent_id.tobytes()
        if not steps.ended and self._last and self._last[0] == key:
            return self._last[1]
        ids, ended = steps.agent_id.tolist(), steps.ended
        leaving = map(self._slots.pop, ids[:ended], repeat(NO_ROW))
        slots = np.array([*leaving, *map(self._slots.get, ids[ended:], repeat(NO_ROW))], np.int64)
        new = ended + np.flatnonzero(slots[ended:] == NO_ROW)
        if len(new):
            slots[new] = taken = self._table.allocate(len(new))
            self._slots.update(zip(steps.agent_id[new].tolist(), taken.tolist(), strict=True))
            for column in (self.memory, self._answers, self._reward, self._group_reward):
                column.array[taken] = 0
            self.episode.array[taken] = self.episodes_begun + np.arange(len(new))
            self.episodes_begun += len(new)
        self._last = None if ended else (key, slots)
        return slots

    def tally(self, slots: Index, steps: Steps) -> tuple[NDArray[np.bool_], Episodes | None]:
        """Credit the rewards and free ended agents' slots. Returns which rows follow an action."""
        # A reward pays for the previous action, so an episode's first row has nothing to credit.
        answers = self._answers.array[slots]
        acted = slots != NO_ROW if self._counts_first_reward else answers > 0
        self._answers.array[slots[steps.ended :]] = answers[steps.ended :] + 1
        self._reward.array[slots] += steps.reward * acted
        if steps.group_reward is not None:
            self._group_reward.array[slots] += steps.group_reward * acted
        episodes = None
        if steps.ended and len(rows := np.flatnonzero(acted[: steps.ended])):
            done = slots[rows]
            totals = self._reward.array[done], self._group_reward.array[done]
            groups = self._group.array[done]
            self._group.array[done] = 0
            outlived = groups != 0
            if outlived.any():
                outlived &= np.isin(groups, self._group.array)
            episodes = Episodes(rows, *totals, answers[rows], outlived)
            self._table.drop(done)
        if steps.group_id is not None:
            self._group.array[slots[steps.ended :]] = steps.group_id[steps.ended :]
        return acted, episodes

    def remove(self, who: Who = None) -> Index:
        """Forget those agents. Returns the slots of those that had acted."""
        slots = np.array([self._slots.pop(each) for each in among(who, self._slots)], np.int64)
        self._table.drop(slots)
        self._group.array[slots] = 0
        self._last = None
        return slots.compress(self._answers.array[slots] > 0)
