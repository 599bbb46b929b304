"""Action spaces as continuous values and discrete branches."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.envs.environment import Actions
from tiltyard.envs.gymnasium.nesting import assemble, leaves, name_of, pick
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec

logger = logging.getLogger(__name__)

UNBOUNDED = 1e30  # many environments write the largest float32 for infinity


class ActionCodec:
    """Boxes become continuous values and all other leaves branches, in the space's order."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        self._parts: list[_Continuous | _Choices] = []
        self._paths = [path for path, _ in leaves(space, "action")]
        bounds: list[tuple[float, float]] = []
        branches: list[int] = []
        for path, leaf in leaves(space, "action"):
            if isinstance(leaf, spaces.Box):
                self._parts.append(_Continuous(leaf, len(bounds)))
                bounds += _bounds(name_of(path) or "action", leaf)
            else:
                self._parts.append(choices := _Choices(leaf, len(branches)))
                branches += choices.branches
        if not self._parts:
            raise GameError("The action space is empty. Give the agent something to do.")
        self.spec = ActionSpec(len(bounds), tuple(branches), tuple(bounds) or None)
        self._nested = isinstance(space, spaces.Dict | spaces.Tuple)

    def decode(self, actions: Actions) -> Sequence[Any]:
        """Separate actions, one for each agent."""
        columns = [part.split(part.decode(actions)) for part in self._parts]
        if not self._nested:
            return columns[0]
        return [assemble(self._space, iter(row)) for row in zip(*columns, strict=True)]

    def decode_batch(self, actions: Actions) -> Any:
        """The action of a `VectorEnv`, whose leaves have an axis of agents."""
        return assemble(self._space, (part.decode(actions) for part in self._parts))

    def encode(self, action: Any) -> tuple[list[float], list[int]]:
        """One agent's continuous values and choices. Raises a built-in error if it does not fit."""
        continuous: list[float] = []
        discrete: list[int] = []
        for path, part in zip(self._paths, self._parts, strict=True):
            values = np.asarray(pick(action, path)).astype(np.float64, casting="same_kind")
            if not np.isfinite(values).all():
                raise ValueError("not finite")
            (continuous if isinstance(part, _Continuous) else discrete).extend(part.encode(values))
        return continuous, discrete


class _Continuous:
    def __init__(self, space: spaces.Box, first: int) -> None:
        self._space = space
        self._columns = slice(first, first + space.low.size)

    def decode(self, actions: Actions) -> NDArray[Any]:
        space = self._space
        values = actions.continuous[:, self._columns].reshape(-1, *space.shape)
        if space.dtype != np.float32:
            # A bound that float32 cannot hold exactly may have been rounded outward.
            values = values if space.low.dtype.kind == "f" else values.round()
            values = values.clip(space.low, space.high)
        return values.astype(space.dtype)

    def encode(self, values: NDArray[np.float64]) -> list[Any]:
        space = self._space
        return list(values.reshape(space.shape).clip(space.low, space.high).flat)

    def split(self, batch: NDArray[Any]) -> Sequence[Any]:
        return [batch[row, ...] for row in range(len(batch))]  # arrays, even for the shape ()


class _Choices:
    def __init__(self, space: spaces.Space[Any], first: int) -> None:
        self.branches = branches_of(space)
        self._columns = slice(first, first + len(self.branches))
        self._shape = (-1, *(space.shape or ()))
        self._start = getattr(space, "start", 0)
        self._dtype = space.dtype

    def decode(self, actions: Actions) -> NDArray[Any]:
        chosen = actions.discrete[:, self._columns].reshape(self._shape) + self._start
        return chosen.astype(self._dtype, copy=False)

    def encode(self, values: NDArray[np.float64]) -> list[Any]:
        chosen = (values.reshape(self._shape[1:]) - self._start).ravel()
        if ((chosen < 0) | (chosen >= self.branches) | (chosen % 1 != 0)).any():
            raise ValueError("no such choice")
        return list(chosen.astype(np.int64))

    def split(self, batch: NDArray[Any]) -> Sequence[Any]:
        return list(batch)


def branches_of(space: spaces.Space[Any]) -> list[int]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [size for _, leaf in leaves(space, "action") for size in branches_of(leaf)]
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.flat]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    return []


def _bounds(name: str, space: spaces.Box) -> list[tuple[float, float]]:
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    open_below, open_above = low < -UNBOUNDED, high > UNBOUNDED
    low = np.where(open_below, np.minimum(high, 1) - 2, low)
    high = np.where(open_above, np.maximum(low, -1) + 2, high)
    if len(unbounded := np.flatnonzero(open_below | open_above)):
        logger.warning(
            "The Box %r is unbounded in %d of its dimensions, so the policy keeps to a range of "
            "its own there (%g to %g in the first). Give the Box finite bounds to choose it.",
            name,
            len(unbounded),
            low[unbounded[0]],
            high[unbounded[0]],
        )
    return list(zip(low.tolist(), high.tolist(), strict=True))
