"""What the training loop needs from either way of keeping experience."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

from tiltyard.experience.store import Experience, Segments

Batch_co = TypeVar("Batch_co", covariant=True)


class Buffer(Protocol[Batch_co]):
    """Decides which closed segments stay in the store, and when they make a batch."""

    experience: Experience
    most_due: int  # updates that may wait while the game goes on

    @property
    def steps_per_update(self) -> int:
        """At least 1."""

    @property
    def updates_due(self) -> int: ...

    def make_room(self, rows: int) -> None:
        """Called before that many rows are appended."""

    def add(self, segments: Segments, new_steps: int) -> None:
        """Take closed segments. `new_steps` were taken meanwhile, in segments open or closed."""

    def due(self, most: int | None = None) -> Iterator[Batch_co]:
        """One batch for each update that is owed, or for the first few."""
