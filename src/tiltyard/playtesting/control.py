"""Which observed values make up the state that an agent's actions change.

A clock, a patrolling enemy, noise and a copy of the last action all go on changing while an agent
is stuck. Random actions tell those apart: an action that was drawn at random can be correlated
with what follows only by causing it.
"""

import zlib
from collections import deque
from collections.abc import Sequence

import numpy as np

from tiltyard.playtesting.episodes import Draw
from tiltyard.playtesting.observed import Array
from tiltyard.specs import ActionSpec, Floats

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_CHOICES = 200, 3000, 64
_MOST_VALUES = 2_000_000  # in all draws together, which bounds the memory
_FEWEST_CHANGES = 40  # of a value, before it can be said not to depend on actions
_SIGNIFICANT = 5.0  # standard errors
_NOISE_WIDTH, _MOST_NOISE = 7.0, 0.2  # in standard deviations, and as a share of a value's range


class Control:
    def __init__(self, spec: ActionSpec, values: int) -> None:
        self._spec = spec
        kept = min(_MOST_DRAWS, _MOST_VALUES // values)
        # Each action, with the values from a step before it to a step after.
        self._draws: deque[tuple[Draw, Array]] = deque(maxlen=max(kept, _FEWEST_DRAWS))
        self._count, self._next_fit = 0, _FEWEST_DRAWS
        # How far each value may move while the state stays the same. None until actions are known
        # to change something.
        self.tolerance: Array | None = None
        self.is_state = np.ones(values, np.bool_)
        self.is_clock = np.zeros(values, np.bool_)

    def state(self, values: Floats) -> int:
        """A number that is the same wherever the state is, and in every process, unlike `hash`."""
        return zlib.crc32(values[self.is_state].tobytes())

    def add(self, draws: Sequence[Draw], values: Array) -> None:
        usable = [each for each in draws if 0 < each.step < len(values) - 1]
        self._draws.extend((x, values[x.step - 1 : x.step + 2].copy()) for x in usable)
        self._count += len(usable)
        if self._count >= self._next_fit:
            self._next_fit = self._count * 3 // 2
            self._fit()

    def _fit(self) -> None:
        actions, centred = self._actions()
        earlier, before, after = np.stack([values for _, values in self._draws], axis=1)
        change, last_change = after - before, before - earlier
        # Differences from the last change take momentum out. Signs take outliers out.
        effects = change, change - last_change, abs(change) - abs(last_change)
        z = np.max([_z_scores(centred, np.sign(each)) for each in effects], axis=0)
        is_controlled = z > _SIGNIFICANT

        inputs = np.column_stack([actions, np.ones(len(actions))])
        residuals = after - inputs @ np.linalg.lstsq(inputs, after, rcond=None)[0]
        is_copy = is_controlled & (residuals.var(axis=0) < 1e-3 * after.var(axis=0))
        is_rare = np.count_nonzero(change, axis=0) < _FEWEST_CHANGES
        self.is_state = (is_controlled | is_rare) & ~is_copy
        self.is_clock = ~self.is_state & (abs(np.sign(change).mean(axis=0)) > 0.9)

        # White noise of deviation 1 has second differences whose smallest fifth ends at 0.62.
        noise = _NOISE_WIDTH * np.quantile(abs(change - last_change), 0.2, axis=0) / 0.62
        is_noisy = (change != 0).all(axis=0) & (noise < _MOST_NOISE * np.ptp(after, axis=0))
        tolerance = np.where(self.is_state, noise * is_noisy, np.inf)
        self.tolerance = tolerance if (is_controlled & self.is_state).any() else None

    def _actions(self) -> tuple[Array, Array]:
        """[draws, columns] with choices as one-hot, and the same less what was to be expected."""
        spec, draws = self._spec, [draw for draw, _ in self._draws]
        table = np.array([each.action for each in draws], np.float32)
        continuous = spec.from_bounds(table[:, : spec.continuous])
        columns, means = [continuous], [np.zeros_like(continuous)]
        everything = np.ones(spec.choices, np.bool_)
        masks = np.array([everything if each.mask is None else each.mask for each in draws])
        for chosen, span in zip(table.T[spec.continuous :], spec.spans, strict=True):
            allowed = masks[:, span]
            usual = np.argsort(-allowed.sum(axis=0))[:_MOST_CHOICES]
            columns.append(chosen[:, None] == usual)
            means.append(allowed[:, usual] / allowed.sum(axis=1, keepdims=True).clip(1))
        actions = np.hstack(columns, dtype=np.float64)
        return actions, actions - np.hstack(means)


def _z_scores(actions: Array, effects: Array) -> Array:
    """For each value, the strongest sign that it depends on some column of the actions."""
    effects = effects - effects.mean(axis=0)
    spread = np.sqrt((actions**2).T @ effects**2 + 1)
    return np.asarray((abs(actions.T @ effects) / spread).max(axis=0))


def is_noise(values: Array) -> bool:
    """Whether each value stays put or jitters about one point, rather than moving slowly."""
    return bool((np.diff(values, axis=0).var(axis=0) >= values.var(axis=0)).all())
