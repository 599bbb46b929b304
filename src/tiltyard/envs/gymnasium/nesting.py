"""Taking `Dict` and `Tuple` spaces, and their values, apart and back together."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

from tiltyard.errors import GameError

Path = tuple[str | int, ...]  # keys and indices, from the outermost space inward
LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(
    space: spaces.Space[Any], role: str, path: Path = ()
) -> Iterator[tuple[Path, spaces.Space[Any]]]:
    """The array-valued spaces inside this one. `role` is "observation" or "action"."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, role, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, role, (*path, index))
    elif isinstance(space, LEAF_SPACES):
        yield path, space
    else:
        where = f" at {name_of(path)!r}" if path else ""
        raise GameError(
            f"The {role} space{where} is a {type(space).__name__}, which cannot be trained on. "
            "Wrap the environment to give Box, Discrete, MultiDiscrete or MultiBinary, "
            "or Dict and Tuple of those."
        )


def name_of(path: Path) -> str:
    return "/".join(map(str, path))


def pick(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def assemble(space: spaces.Space[Any], values: Iterator[Any]) -> Any:
    """Nest one value per leaf, given in the order of `leaves`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, values) for part in space.spaces)
    return next(values)
