"""Exploration noise that lasts for several steps."""

import numpy as np

from tiltyard.devices.runtime import Floats
from tiltyard.experience.columns import Index


class HeldNoise:
    """Standard normal noise for continuous actions, which each agent keeps for a random time.

    Noise that is drawn anew at each step mostly cancels out before it has moved a body. Only an
    off-policy learner can use this, since an action no longer depends on its observation alone.
    """

    def __init__(self, size: int, kept: float, random: np.random.Generator) -> None:
        self._kept, self._random = kept, random
        self._by_slot = np.zeros((0, size), np.float32)
        self.latest: Floats = self._by_slot  # a row for each agent of the last `advance`

    def advance(self, slots: Index) -> None:
        """To the next decision of the agents in those slots."""
        if (missing := slots.max(initial=0) + 1 - len(self._by_slot)) > 0:
            self._by_slot = np.vstack([self._by_slot, self._draw(missing)])
        renewed = slots[self._random.random(len(slots)) >= self._kept]
        self._by_slot[renewed] = self._draw(len(renewed))
        self.latest = self._by_slot[slots]

    def _draw(self, rows: int) -> Floats:
        return self._random.standard_normal((rows, self._by_slot.shape[1]), np.float32)
