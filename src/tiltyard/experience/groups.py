"""Who was in a group with whom at each step, for a critic that sees whole groups."""

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Steps
from tiltyard.experience.columns import Index
from tiltyard.experience.table import NO_ROW, Table


class Groups:
    """Links each row to the latest row of each of its agent's groupmates.

    Members need not decide together. Mates are held until `release`, because their own segments
    may be learned from earlier.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._group = table.host_column("group", "int64")
        self._mates = table.host_column("mates", "int64", (0,))
        # What the whole group has earned, individually, since this row.
        self._earned = table.host_column("earned", "float32")
        self._outlived = table.host_column("outlived", "bool")
        self._living: Index = np.empty(0, np.int64)  # the latest row of each agent with a group

    def mates(self, rows: Index) -> Index:
        """[rows, most mates], padded at the end with NO_ROW."""
        return self._mates.array[rows]

    def outlived(self, rows: Index) -> NDArray[np.bool_]:
        """True for an agent's last row, if others of its group played on."""
        return self._outlived.array[rows]

    def append(self, rows: Index, previous: Index, steps: Steps) -> NDArray[np.float32]:
        """Returns what each row's groupmates have earned since its previous row."""
        group, earned = self._group.array, self._earned.array
        group[rows] = 0 if steps.group_id is None else steps.group_id
        earned[rows] = 0
        grouped, known = group[rows] != 0, previous != NO_ROW
        waiting = np.arange(len(rows)) >= steps.ended

        ids, position = np.unique(group[rows[grouped & known]], return_inverse=True)
        totals = np.bincount(position, steps.reward[grouped & known], len(ids))
        paid = self._living[np.isin(group[self._living], ids)]
        earned[paid] += totals[np.searchsorted(ids, group[paid])]
        stayed = grouped & known & (group[previous] == group[rows])
        mates_reward = np.where(stayed, earned[previous] - steps.reward, np.float32(0))

        # Those who begin an episode now have no part in the one that others are ending.
        quiet = self._living[~np.isin(self._living, previous)]
        survivors = np.concatenate([quiet, rows[grouped & waiting & known]])
        self._living = np.concatenate([quiet, rows[grouped & waiting]])
        self._mates.array[rows] = NO_ROW
        self._link(rows[grouped & waiting], self._living)
        ending = rows[grouped & known & ~waiting]
        self._link(ending, np.concatenate([survivors, ending]))
        self._outlived.array[rows] = ~waiting & np.isin(group[rows], group[survivors])
        return mates_reward

    def leave(self, rows: Index) -> None:
        self._living = self._living[~np.isin(self._living, rows)]

    def release(self, rows: Index) -> Index:
        """The rows that `rows` no longer need, once for each hold."""
        mates = self.mates(rows).ravel()
        return mates.compress(mates != NO_ROW)

    def _link(self, rows: Index, members: Index) -> None:
        """Link each of `rows` to the others of its group in `members`, which includes it."""
        if not len(rows):
            return
        group = self._group.array
        members = members[np.argsort(group[members], kind="stable")]
        start = np.searchsorted(group[members], group[rows], "left")
        stop = np.searchsorted(group[members], group[rows], "right")
        index = start[:, None] + np.arange((stop - start).max())
        mates = np.where(index < stop[:, None], members.take(index, mode="clip"), NO_ROW)
        mates[mates == rows[:, None]] = NO_ROW
        mates = np.sort(mates, axis=1)[:, :0:-1]  # padding last, less the row's own place

        if (wider := mates.shape[1] - self._mates.array.shape[1]) > 0:
            self._mates.array = np.pad(self._mates.array, [(0, 0), (0, wider)])
        self._mates.array[rows, : mates.shape[1]] = mates
        self._table.hold(mates[mates != NO_ROW])
