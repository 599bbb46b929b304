"""The forms in which games write a mask, as one flag for each choice of each branch."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.envs.gymnasium.actions import branches_of

Flags = NDArray[np.bool_]


class MaskDecoder:
    """Its methods raise a ValueError that says why a mask cannot be used."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        self.branches = branches_of(space)
        self.choices = sum(self.branches)
        self._bits_can_be_forced = False

    def from_flags(self, mask: Any) -> Flags:
        """From a mask that is flat, or nested like the space."""
        if not self.choices:
            raise ValueError("only discrete actions can be masked")
        if isinstance(mask, np.ndarray) and mask.size == self.choices and mask.dtype != object:
            return _allowed(mask)
        return np.concatenate(list(self._pieces(self._space, mask)))

    def from_list(self, actions: Any) -> Flags:
        """From the actions that are allowed, although some games give flags under such a name."""
        space = self._space
        if not isinstance(space, spaces.Discrete):
            return self.from_flags(actions)
        values = np.ravel(list(actions) if isinstance(actions, Set) else actions)
        if values.size == self.choices and _are_flags(values):
            return _allowed(values)
        indices = values.astype(np.int64) - int(space.start)
        if np.ndim(actions) > 1 or ((indices < 0) | (indices >= self.choices)).any():
            raise ValueError(f"it lists something that is not an action of {space}")
        return np.bincount(indices, minlength=self.choices) > 0

    def _pieces(self, space: spaces.Space[Any], mask: Any) -> Iterator[Flags]:
        branches = branches_of(space)
        if mask is None or not branches:
            yield np.ones(sum(branches), np.bool_)
        elif isinstance(mask, Mapping):
            if not (isinstance(space, spaces.Dict) and mask.keys() <= space.spaces.keys()):
                raise ValueError(f"its keys, {list(mask)}, are not those of {space}")
            for key, part in space.spaces.items():
                yield from self._pieces(part, mask.get(key))
        elif _is_nested(mask):
            flat, parts = np.concatenate(list(_arrays(mask))), _parts(space)
            is_complete = flat.size == sum(branches) and flat.dtype != object
            if is_complete or len(mask) != len(parts):
                yield self._flat(space, flat)
            else:
                for part, piece in zip(parts, mask, strict=True):
                    yield from self._pieces(part, piece)
        else:
            yield self._flat(space, np.asarray(mask))

    def _flat(self, space: spaces.Space[Any], mask: NDArray[Any]) -> Flags:
        branches = branches_of(space)
        if mask.size == sum(branches):
            return _allowed(mask)
        if isinstance(space, spaces.MultiBinary) and mask.size == len(branches):
            return self._bits(mask.ravel())
        if len(branches) > 1 and mask.size == np.prod(branches, dtype=float):
            raise ValueError(
                f"it allows combinations, but the parts of {space} are chosen separately. "
                f"Make the action one Discrete({mask.size})"
            )
        if mask.shape == (len(branches), max(branches)):  # padded to the longest branch
            return _allowed(mask[np.arange(max(branches)) < np.array(branches)[:, None]])
        raise ValueError(
            f"it has {mask.size} entries, but {space} has {sum(branches)} choices. "
            "Give one entry for each, true where it is allowed"
        )

    def _bits(self, mask: NDArray[Any]) -> Flags:
        """To `MultiBinary.sample`, 1 forces a bit and 2 frees it. In games with no 2, 1 does."""
        self._bits_can_be_forced |= bool((mask == 2).any())
        may_be_off = (mask != 1) | (not self._bits_can_be_forced)
        return np.stack((may_be_off, mask > 0), axis=1).ravel()


def _allowed(mask: NDArray[Any]) -> Flags:
    """A mask that is meant to be added to logits has 0 where a choice is allowed."""
    mask, kind = mask.ravel(), mask.dtype.kind
    if kind not in "biuf":
        raise ValueError("its entries are not numbers")
    if kind in "if" and mask.min() < 0:
        return np.equal(mask, 0) if mask.max() <= 0 else mask > 0
    return mask.astype(np.bool_)


def _are_flags(values: NDArray[Any]) -> bool:
    """A list of actions is of whole numbers, and has none twice."""
    is_wide_integer = values.dtype.kind in "iu" and values.itemsize > 1
    is_binary = values.dtype.kind in "biuf" and values.max() <= 1
    return bool(is_binary and not (is_wide_integer and len(set(values.tolist())) == len(values)))


def _parts(space: spaces.Space[Any]) -> list[spaces.Space[Any]]:
    if isinstance(space, spaces.Tuple):
        return list(space.spaces)
    if isinstance(space, spaces.Dict):
        return list(space.spaces.values())
    if isinstance(space, spaces.MultiDiscrete):
        return [space[index] for index in range(len(space.nvec))]
    return []


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        return mask.dtype == object and mask.ndim > 0
    return isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))


def _arrays(mask: Any) -> Iterator[NDArray[Any]]:
    if _is_nested(mask):
        for piece in mask:
            yield from _arrays(piece)
    else:
        yield np.ravel(mask)
