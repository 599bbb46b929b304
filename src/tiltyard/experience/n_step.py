"""Replay for returns of several steps, which favours recent experience."""

import numpy as np
import torch

from tiltyard.experience.batches import Sequences
from tiltyard.experience.replay import Replay
from tiltyard.experience.store import Segments
from tiltyard.experience.table import NO_ROW


class NStepReplay(Replay):
    """A sample is one step and those after it: `length` in all, or up to the episode's end.

    The oldest steps are evicted first, so those after a stored step are always stored too.
    """

    length = 1

    def sample(self, count: int) -> Sequences:
        # A step's chance grows in proportion to its place in the queue. Otherwise the first steps
        # of a run would be learned from many times more often than the latest.
        share = np.sqrt(self._random.random(count))
        places = self._oldest + (share * (self._next - self._oldest)).astype(np.int64)
        rows = np.empty((self.length + 1, count), np.int64)
        rows[0] = self.experience.trace(Segments(*self._queue[:, places]))
        for time in range(self.length):
            following = self._following[rows[time]]
            rows[time + 1] = np.where(following == NO_ROW, rows[time], following)
        valid = torch.from_numpy((rows[1:] != rows[:-1]).astype(np.float32).ravel())
        return Sequences(self.experience.read(rows.ravel()), valid, rows[-1])

    def _clear(self) -> None:
        super()._clear()
        self._following = np.empty(0, np.int64)  # by row, since the store links backward only

    def _enqueue(self, segments: Segments) -> None:
        starts = self.experience.trace(segments)
        if (rows := max(starts.max(), segments.ends.max()) + 1) > len(self._following):
            self._following = np.pad(self._following, (0, rows))
        self._following[segments.ends] = NO_ROW
        self._following[starts] = segments.ends
        super()._enqueue(segments)
