"""The numbers in agents' infos, as statistics."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Stat
from tiltyard.envs.gymnasium.masks import naming
from tiltyard.envs.gymnasium.returns import Info

logger = logging.getLogger(__name__)

MOST_NAMES = 200  # some games make a key of every unit or item
_MOST_LEVELS = 4  # an info can hold the game's whole state, and even itself
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_NOT_STATISTICS = frozenset(("final_obs", "final_info", "final_observation"))


class InfoStats:
    """An episode reports the last value of each number and, if there were several, their mean.

    So a flag such as `is_success` counts once for each episode, however long that was.
    """

    def __init__(self, agents: int) -> None:
        self._agents = agents
        self._tallies: dict[str, NDArray[np.float64]] = {}  # [last, total and count, agents]
        self._has_warned = False

    def add(self, agent: int, info: Info, prefix: str = "", level: int = 0) -> None:
        for key, value in info.items():
            if not isinstance(value, _NUMBERS) and _is_array(value):
                if math.prod(value.shape) != 1 or naming(key) is not None:
                    continue
                value = value.item()
            if isinstance(value, _NUMBERS):
                if _is_finite(value) and (tally := self._tally(f"{prefix}{key}")) is not None:
                    cells: Any = tally.data  # several times quicker to index than the array
                    cells[0, agent] = float(value)
                    cells[1, agent] += cells[0, agent]
                    cells[2, agent] += 1
            elif _is_section(key, value) and level < _MOST_LEVELS:
                self.add(agent, value, f"{prefix}{key}/", level + 1)

    def add_merged(self, info: Info, who: NDArray[np.bool_], prefix: str = "") -> None:
        """From a `VectorEnv`'s info, in which `_key` flags the agents that gave `key`."""
        for key, values in info.items():
            if str(key).startswith("_") or key in _NOT_STATISTICS:
                continue
            given = who & info.get(f"_{key}", True)
            if _is_section(key, values):
                self.add_merged(values, given, f"{prefix}{key}/")
            elif not (isinstance(values, np.ndarray) and values.shape[:1] == who.shape):
                continue
            elif values.ndim == 1 and values.dtype.kind in "biuf":
                given &= np.isfinite(values)
                if (tally := self._tally(f"{prefix}{key}")) is not None:
                    np.copyto(tally[0], values, where=given)
                    np.add(tally[1], values, out=tally[1], where=given)
                    tally[2] += given
            elif values.size == len(values):
                for agent in np.flatnonzero(given).tolist():
                    self.add(agent, {key: values[agent]}, prefix)

    def end_episode(self, agent: int) -> Iterator[Stat]:
        for name, tally in self._tallies.items():
            last, total, count = tally[:, agent].tolist()
            if count:
                tally[:, agent] = 0
                yield Stat(name, last)
            if count > 1:
                yield Stat(f"{name}/mean", total / count)

    def clear(self) -> None:
        self._tallies.clear()

    def _tally(self, name: str) -> NDArray[np.float64] | None:
        if name not in self._tallies and not name.startswith("_") and name not in _NOT_STATISTICS:
            if len(self._tallies) < MOST_NAMES:
                self._tallies[name] = np.zeros((3, self._agents))
            elif not self._has_warned:
                self._has_warned = True
                logger.warning("Only the first %d numbers in info become statistics.", MOST_NAMES)
        return self._tallies.get(name)


def _is_array(value: Any) -> bool:
    """Of NumPy, torch or JAX."""
    return hasattr(value, "shape") and hasattr(value, "item")


def _is_finite(number: Any) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:  # a hash, or a board's bits
        return False


def _is_section(key: Any, value: Any) -> bool:
    return isinstance(value, Mapping) and naming(key) is None and key not in _NOT_STATISTICS
