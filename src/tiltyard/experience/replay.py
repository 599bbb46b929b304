"""Off-policy experience: the newest steps, sampled uniformly."""

import json
import logging
import math
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from tiltyard.config.sections.auto import AutoHyperparameters
from tiltyard.config.sections.hyperparameters import SACHyperparameters
from tiltyard.errors import RunError
from tiltyard.experience.batches import Sequences
from tiltyard.experience.columns import Index, Placement
from tiltyard.experience.store import Experience, Layout, Segments

logger = logging.getLogger(__name__)

ReplaySettings = SACHyperparameters | AutoHyperparameters

FORMAT_VERSION = 1
# What NumPy and zipfile raise, by where the damage lies.
_DAMAGE = OSError, EOFError, ValueError, LookupError, RuntimeError, RunError, zipfile.BadZipFile


def rows_for(size: int, open_rows: int = 0) -> int:
    """Room for `size` steps, the last observations of episodes of 16, and the agents' open rows."""
    return size + size // 16 + 256 + open_rows


def _describe(layout: Layout, sequence_length: int) -> str:
    """A saved buffer loads only if this text is the same, so its keys and their order are fixed."""
    sensors = [
        {"name": s.name, "shape": s.shape, "dtype": s.dtype, "is_goal": s.is_goal, "stack": s.stack}
        for s in layout.spec.sensors
    ]
    own = layout.spec.actions
    actions = {"continuous": own.continuous, "branches": own.branches, "bounds": own.bounds}
    rows = {
        "spec": {"sensors": sensors, "actions": actions},
        "distribution_size": layout.distribution_size,
        "memory_size": layout.memory_size,
        "critic_memory_size": layout.critic_memory_size,
        "with_groups": layout.with_groups,
    }
    return json.dumps([FORMAT_VERSION, rows, sequence_length])


class Replay:
    """A queue of segments, each one step long or, with memory, one sequence.

    Only closed segments are in the queue, so eviction never touches a row that still waits for its
    successor, and no sample can cross from one episode or agent to another.
    """

    most_due = 16
    extra_samples = 0  # that go with each batch
    _queue: Index  # [2, room] ends and lengths; those from _oldest up to _next are in use
    _oldest: int
    _next: int

    def __init__(
        self,
        layout: Layout,
        settings: ReplaySettings,
        sequence_length: int,
        placement: Placement,
        random: np.random.Generator,
        open_rows: int = 0,
    ) -> None:
        self.is_saved = settings.save_replay_buffer
        self._settings = settings
        self._random = random
        self._description = _describe(layout, sequence_length)
        capacity = rows_for(settings.buffer_size, open_rows)
        self._new_store = partial(Experience, layout, sequence_length, capacity, placement)
        self._reported_growth = 1.0
        self._clear()

    @property
    def steps_per_update(self) -> int:
        return math.ceil(self._settings.steps_per_update)

    @property
    def updates_due(self) -> int:
        return max(self._owed - self._updates, 0)

    def make_room(self, rows: int) -> None:
        # Very short episodes or very many agents can need more rows than were set aside. Holding
        # fewer steps is better than exceeding the memory that was announced, but only so far.
        while self.steps > self._settings.buffer_size // 2 and not self.experience.has_room(rows):
            self._evict(rows)
        if (growth := self.experience.growth) > self._reported_growth:
            self._reported_growth = growth
            logger.warning(
                "The replay buffer has grown to %.1f times its planned size. The usual causes are "
                "many more agents than at the start, stacked frames that change as they move "
                "along the stack, and a saved buffer from a larger buffer_size.",
                growth,
            )

    def add(self, segments: Segments, new_steps: int) -> None:
        settings = self._settings
        self._collected += new_steps
        if len(segments.ends):
            self._enqueue(segments)
        earned = self._collected - settings.buffer_init_steps
        self._owed = math.ceil(earned / settings.steps_per_update) - 1
        # What falls due before there is a batch is let go: it would all come at once, on few steps.
        if self.steps < min(settings.batch_size, settings.buffer_size // 4 + 1):
            self._updates = max(self._owed, 0)

    def due(self, most: int | None = None) -> Iterator[Sequences]:
        for _ in range(self.updates_due)[:most]:
            self._updates += 1
            batch = self.sample(count := self._settings.batch_size // self.experience.horizon)
            batch.extra = [self.sample(count) for _ in range(self.extra_samples)]
            yield batch

    def sample(self, count: int) -> Sequences:
        chosen = Segments(*self._queue[:, self._random.integers(self._oldest, self._next, count)])
        # A short sequence is padded with its last observation.
        rows = np.tile(chosen.ends, (self.experience.horizon + 1, 1))
        valid = np.arange(self.experience.horizon)[:, None] < chosen.lengths
        rows[:-1].T[valid.T] = self.experience.trace(chosen)
        weights = torch.from_numpy(valid.astype(np.float32).ravel())
        return Sequences(self.experience.read(rows.ravel()), weights, chosen.ends)

    def save(self, file: IO[bytes]) -> None:
        """Write an `.npz` archive, piece by piece."""
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in self._pieces():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)

    def load(self, path: Path) -> None:
        """Fill an empty buffer from `save`'s file. After an error it is empty still."""
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as pieces:
                if str(pieces["description"]) != self._description:
                    raise ValueError("it was saved for other sensors, actions or memory settings")
                self.experience.restore(pieces)
                self.add(Segments(*pieces["queue"]), 0)
                self.add(self.experience.cut(), 0)  # the agents of that run are gone
                self._collected = min(int(pieces["collected"]), self._settings.buffer_init_steps)
        except _DAMAGE as error:
            del self.experience  # there may be no room for two
            self._clear()
            raise RunError(f"Cannot use {path}: {error}.") from error

    def _clear(self) -> None:
        self.experience = self._new_store()
        self.steps = 0  # in the queue
        self._queue = np.empty((2, 0), np.int64)
        self._oldest = self._next = 0
        # Counted from this start, and not from the run's: so a resume owes no past updates.
        self._collected = self._owed = self._updates = 0

    def _pieces(self) -> Iterator[tuple[str, NDArray[Any]]]:
        yield "description", np.array(self._description)
        yield "collected", np.array(self._collected)
        yield "queue", self._queue[:, self._oldest : self._next]
        yield from self.experience.dump()

    def _enqueue(self, segments: Segments) -> None:
        count = len(segments.ends)
        if self._next + count > self._queue.shape[1]:
            kept = self._queue[:, self._oldest : self._next]
            self._oldest, self._next = 0, kept.shape[1]
            self._queue = np.pad(kept, [(0, 0), (0, self._next + 2 * count)])
        self._queue[:, self._next : self._next + count] = segments
        self._next += count
        self.steps += int(segments.lengths.sum())
        while (excess := self.steps - self._settings.buffer_size) > 0:
            self._evict(excess)

    def _evict(self, steps: int) -> None:
        # A little more than is needed, so that most ticks evict nothing.
        count = -(-max(steps, self._settings.buffer_size // 512) // self.experience.horizon)
        stop = min(self._oldest + count, self._next)
        evicted = Segments(*self._queue[:, self._oldest : stop])
        self._oldest = stop
        self.steps -= int(evicted.lengths.sum())
        self.experience.release(evicted)
