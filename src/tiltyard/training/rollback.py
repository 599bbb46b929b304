"""Undoing updates that made a weight NaN or infinite."""

import copy
import logging
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from tiltyard.errors import RunError
from tiltyard.learners.adam import Adam
from tiltyard.learners.types import Stateful

logger = logging.getLogger(__name__)

# A copy costs more than an update of one gradient step, so a rollback may undo this many of those.
_STEPS_PER_COPY = 200
_MOST_FAILURES = 5  # of which one is forgiven with each new copy


class Rollback:
    def __init__(self, behavior: str, parts: Mapping[str, Stateful], updates_often: bool) -> None:
        self._steps_per_copy = _STEPS_PER_COPY if updates_often else 0
        self._behavior, self._parts = behavior, parts
        self._optimizers = [part for part in parts.values() if isinstance(part, Adam)]
        self._copy: dict[str, Any] = {}
        self._next_copy = self._failures = 0
        self._has_gained = False  # whether the last updates stood

    def before_update(self, gradient_steps: int) -> None:
        if gradient_steps >= self._next_copy:
            state = {name: part.state_dict() for name, part in self._parts.items()}
            if is_finite(state):
                self._copy = copy.deepcopy(state)
                self._next_copy = gradient_steps + self._steps_per_copy
                self._failures = max(self._failures - self._has_gained, 0)

    def after_updates(self) -> bool:
        """Whether they stand. If not, they have been undone."""
        self._has_gained = all(optimizer.is_finite() for optimizer in self._optimizers)
        if not self._steps_per_copy:  # a plug-in may change weights without our optimisers
            self._has_gained &= is_finite(self._parts["actor"].state_dict())
        if self._has_gained:
            return True
        for name, state in self._copy.items():
            self._parts[name].load_state_dict(state)
        self._failures += 1
        if self._failures >= _MOST_FAILURES:
            raise RunError(
                f"Training {self._behavior!r} keeps diverging, and has been put back to its last "
                "finite weights. Lower learning_rate or the size of the rewards, and --resume."
            )
        logger.warning("An update of %r gave NaN or infinity, and was undone.", self._behavior)
        return False


def is_finite(state: Any) -> bool:
    if isinstance(state, Mapping):
        return all(map(is_finite, state.values()))
    return not isinstance(state, Tensor) or bool(state.isfinite().all())
