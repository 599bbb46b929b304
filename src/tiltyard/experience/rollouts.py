"""On-policy experience: gathered until there is enough, used once, and forgotten."""

from collections.abc import Iterator

import numpy as np
import torch

from tiltyard.experience import pixels
from tiltyard.experience.batches import Rollout
from tiltyard.experience.columns import Placement
from tiltyard.experience.store import Experience, Layout, Segments
from tiltyard.experience.table import NO_ROW


class Rollouts:
    """Segments that are still open outlive an update, so the store grows with the agents."""

    most_due = 1

    def __init__(self, layout: Layout, size: int, horizon: int, sequence_length: int = 1) -> None:
        self.experience = Experience(layout, horizon, size + size // 4, Placement())
        self.steps_per_update = size
        self._sequence_length = sequence_length
        self._closed: list[Segments] = []
        self._padded_steps = 0

    @property
    def updates_due(self) -> int:
        return int(self._padded_steps > self.steps_per_update)

    def make_room(self, rows: int) -> None:
        """Nothing may be dropped before it was learned from."""

    def add(self, segments: Segments, new_steps: int) -> None:
        if len(segments.ends):
            self._closed.append(segments)
            sequences = -(-segments.lengths // self._sequence_length)
            self._padded_steps += int(sequences.sum()) * self._sequence_length

    def due(self, most: int | None = None) -> Iterator[Rollout]:
        if self.updates_due:
            yield self._gather(segments := self._take_closed())
            self.experience.release(segments)

    def _take_closed(self) -> Segments:
        segments = Segments(*map(np.concatenate, zip(*self._closed, strict=True)))
        self._closed, self._padded_steps = [], 0
        return segments

    def _gather(self, segments: Segments) -> Rollout:
        steps = self.experience.trace(segments)
        following = np.roll(steps, -1)
        following[np.cumsum(segments.lengths) - 1] = segments.ends
        bootstrap_rows = segments.ends[~np.isin(segments.ends, steps)]
        rows = np.concatenate([steps, bootstrap_rows])

        mates, outlived = np.empty((len(rows), 0), np.int64), np.zeros(len(rows), np.bool_)
        if groups := self.experience.groups:
            mates, outlived = groups.mates(rows), groups.outlived(rows)
            rows = np.concatenate([rows, np.setdiff1d(mates[mates != NO_ROW], rows)])

        index = np.full(rows.max() + 1, -1)
        index[rows] = np.arange(len(rows))
        copies = self.experience.read(rows)
        copies.observations = [pixels.reorder(sensor) for sensor in copies.observations]
        return Rollout(
            copies,
            successor=torch.from_numpy(index[following]),
            lengths=segments.lengths,
            bootstrap_rows=bootstrap_rows,
            mates=torch.from_numpy(index[mates]),
            outlived=torch.from_numpy(outlived),
            sequence_length=self._sequence_length,
        )


class FreshRollouts(Rollouts):
    """Each batch holds every step since the last, however far its segment has got.

    So no step waits for a later batch, and `steps_per_update` may change between batches.
    """

    def __init__(self, layout: Layout, size: int, horizon: int, sequence_length: int = 1) -> None:
        super().__init__(layout, size, horizon, sequence_length)
        self._new_steps = 0

    @property
    def updates_due(self) -> int:
        return int(self._new_steps >= self.steps_per_update)

    def add(self, segments: Segments, new_steps: int) -> None:
        super().add(segments, new_steps)
        self._new_steps += new_steps

    def _take_closed(self) -> Segments:
        self.add(self.experience.close_open_segments(), 0)
        self._new_steps = 0
        return super()._take_closed()
