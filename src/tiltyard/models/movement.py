"""Whether a weaker model still moves as a player would: it neither dithers nor freezes."""

from collections.abc import Iterator
from typing import NamedTuple

from tiltyard.playback.samples import Sample

_CHANGES_FACTOR, _CHANGES_MARGIN = 1.15, 0.04  # on the original's action changes
_REPEATS_FACTOR, _REPEATS_MARGIN = 3.0, 5.0  # on its repeats


class Movement(NamedTuple):
    changes: float  # the share of decisions that change a choice, plus the mean continuous jump
    # A sure mistake that changes nothing, such as a step into a wall, is made again and again.
    repeats: float

    @classmethod
    def of(cls, sample: Sample) -> "Movement":
        return cls(sum(each or 0.0 for each in sample.action_changes), sample.mean_repeats)


class MovementLimits:
    def __init__(self, original: Movement, random: Movement) -> None:
        self._original, own = original, original.changes
        halfway = max(random.changes - own, _CHANGES_MARGIN) / 2
        changes = min(_CHANGES_FACTOR * own + _CHANGES_MARGIN, own + halfway)
        self._most = Movement(changes, _REPEATS_FACTOR * original.repeats + _REPEATS_MARGIN)

    def excess(self, movement: Movement) -> float:
        """How far it is over a limit, as a share of that limit. 0 if it is within both."""
        return max(0.0, *(x / most - 1 for x, most in zip(movement, self._most, strict=True)))

    def faults(self, movement: Movement) -> Iterator[str]:
        if movement.changes > self._most.changes:
            yield (
                "It changes its actions more than the run's model does: "
                f"{movement.changes:.2f}, against {self._original.changes:.2f}."
            )
        if movement.repeats > self._most.repeats:
            yield "It may seem to freeze, since it keeps to one action for long stretches."
