"""What learners are given."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tiltyard.experience.columns import Index, move
from tiltyard.experience.pixels import select


@dataclass(slots=True)
class Rows:
    """What agents reported and how they answered. A column that is not in use has width 0."""

    observations: list[Tensor]  # [rows, *shape] for each sensor, in the sensor's dtype
    reward: Tensor  # [rows] earned on the way *to* this row
    group_reward: Tensor  # [rows] likewise; with groups, the mates' own rewards too
    terminated: Tensor  # [rows] bool: the agent's episode really finished here
    mask: Tensor  # [rows, choices] bool: True where allowed
    continuous: Tensor  # [rows, continuous]
    discrete: Tensor  # [rows, branches] int64
    distribution: Tensor  # [rows, packed] what the action was drawn from
    memory: Tensor  # [rows, size] the actor's, before it saw this row
    critic_memory: Tensor  # [rows, size] likewise, but only at the start of a segment

    def __len__(self) -> int:
        return self.reward.shape[0]

    def __getitem__(self, index: Tensor | slice) -> Self:
        if isinstance(index, slice):
            return self._map(lambda column: column[index])
        return self._map(lambda column: select(column, index))

    def observed(self, index: Tensor) -> list[Tensor]:
        return [select(sensor, index) for sensor in self.observations]

    def to(self, device: torch.device) -> Self:
        return self._map(lambda column: move(column, device))

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        others = (change(getattr(self, name)) for name in self.__slots__[1:])
        return type(self)([change(column) for column in self.observations], *others)


@dataclass(slots=True)
class Rollout:
    """Whole segments, for an on-policy update.

    `rows` holds the steps, segment after segment; then the rows that only follow a segment, whose
    place in the store is `bootstrap_rows`; then any that are only somebody's groupmate.
    """

    rows: Rows
    successor: Tensor  # [steps] index into rows
    lengths: Index  # [segments]
    bootstrap_rows: Index
    mates: Tensor  # [steps + bootstrap, most mates] index into rows, or -1
    outlived: Tensor  # [steps + bootstrap] bool: the agent ended here, and its group played on
    sequence_length: int  # into which a learner cuts each segment; 1 without memory
    on_reading: Callable[[list[Tensor]], list[Tensor]] = list  # of what `observed` takes

    @property
    def steps(self) -> int:
        return self.successor.shape[0]

    @property
    def is_last(self) -> Tensor:
        """[steps] bool: the step ends its segment."""
        flags = np.zeros(self.steps, np.bool_)
        flags[np.cumsum(self.lengths) - 1] = True
        return move(torch.from_numpy(flags), self.successor.device)

    def observed(self, index: Tensor) -> list[Tensor]:
        return self.on_reading(self.rows.observed(index))

    def to(self, device: torch.device) -> Self:
        return replace(
            self,
            rows=self.rows.to(device),
            successor=move(self.successor, device),
            mates=move(self.mates, device),
            outlived=move(self.outlived, device),
        )


@dataclass(slots=True)
class Sequences:
    """Sequences of one padded length, for an off-policy update. Without memory the length is 1.

    `rows` is time-major, `[(length + 1) * count]`: the successor of row i is row i + count.
    """

    rows: Rows
    valid: Tensor  # [length * count] 1.0 for a step, 0.0 for padding
    bootstrap_rows: Index  # [count] the place in the store of the row that follows each sequence
    # Further samples, for reward signals that learn more often than the policy.
    extra: list["Sequences"] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.bootstrap_rows)

    def to(self, device: torch.device) -> Self:
        if self.valid.device == self.rows.reward.device == device:
            return self
        extra = [each.to(device) for each in self.extra]
        return replace(self, rows=self.rows.to(device), valid=move(self.valid, device), extra=extra)
