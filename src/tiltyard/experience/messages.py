"""What a collector sends to its learner: plain arrays, in the order in which things happened."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Steps, Who
from tiltyard.experience.columns import Index
from tiltyard.experience.store import StoredActions


class PlayedSteps(NamedTuple):
    """One tick's reports from one behavior's agents, and how they were answered."""

    steps: Steps
    slots: Index  # [rows] tell the agents apart. Each keeps its own for one episode
    acted: NDArray[np.bool_]  # [rows] False where an episode begins
    memory: NDArray[np.float32]  # [rows, size] the policy's, before it saw the row
    actions: StoredActions | None  # for the waiting rows, if there are any
    version: int = 0  # of the weights that answered them. The oldest, if collectors differed

    @property
    def taken(self) -> int:
        """The steps that were completed."""
        return int(np.count_nonzero(self.acted))


class Departure(NamedTuple):
    """Agents that vanished in mid-episode. Their steps so far are still learned from."""

    slots: Index
    who: Who


Message = PlayedSteps | Departure


def covering(column: NDArray[Any], slots: Index) -> NDArray[Any]:
    """`column`, grown if need be to have a place for each slot."""
    size = int(slots.max(initial=0)) + 1
    return column if size <= len(column) else np.pad(column, (0, size))
