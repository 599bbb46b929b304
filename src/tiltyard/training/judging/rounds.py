"""What one model was paid in one round of a play-off."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import PLAYER_SHIFT
from tiltyard.experience.columns import Index

BLOCKS = 10  # into which a lone episode is divided, for a standard error


class Round:
    """Players report at their own pace, so each has its own count of ticks.

    Rounds that ran out of time can then be compared over the same first part of their episodes.
    """

    def __init__(self) -> None:
        self.is_whole = False
        self.is_spoiled = False  # by a player that was lost, through no fault of the model
        self.changes = np.zeros(3)  # of its actions, as `ChangeMeter.totals` gives them
        self._ticks = Counter[int]()  # by player
        self._times: list[int] = []  # these three have an entry for each payment
        self._episodes: list[int] = []
        self._values: list[float] = []

    @property
    def ticks(self) -> int:
        """That every player has played."""
        return min(self._ticks.values(), default=0)

    def add(self, agents: Index, episodes: Index, values: NDArray[np.float32]) -> None:
        self._times += [self._ticks[player] for player in (agents >> PLAYER_SHIFT).tolist()]
        self._episodes += episodes.tolist()
        self._values += values.tolist()

    def add_stats(self, values: Sequence[float]) -> None:
        """Each is an episode by itself."""
        for value in values:
            self._times.append(self.ticks)
            self._episodes.append(len(self._episodes))
            self._values.append(value)

    def advance(self, agents: Iterable[Index]) -> None:
        """After a tick in which those have reported."""
        self._ticks.update({player for ids in agents for player in (ids >> PLAYER_SHIFT).tolist()})

    def scores(self, ticks: int | None = None) -> list[float]:
        """Of each episode, within so many ticks."""
        counts = np.less(self._times, np.inf if ticks is None else ticks)
        _, episodes = np.unique(np.compress(counts, self._episodes), return_inverse=True)
        scores: list[float] = np.bincount(episodes, np.compress(counts, self._values)).tolist()
        return scores

    def blocks(self, ticks: int) -> list[float]:
        """Scores whose mean is the total that was paid in so many ticks."""
        paid = np.bincount(np.array(self._times, np.int64), self._values, ticks)[:ticks]
        return [BLOCKS * float(block.sum()) for block in np.array_split(paid, BLOCKS)]
