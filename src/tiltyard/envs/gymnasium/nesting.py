"""Taking `Dict` and `Tuple` spaces, and their values, apart and back together."""

from collections.abc import Iterable, Iterator
from typing import Any

from gymnasium import spaces

from tiltyard.errors import GameError

Path = tuple[str | int, ...]  # keys and indices, from the outermost space inward
LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def parts_of(space: object) -> Iterable[tuple[str | int, spaces.Space[Any]]]:
    """The spaces directly inside this one, each with its key or index."""
    if isinstance(space, spaces.Dict):
        return space.spaces.items()
    return enumerate(space.spaces) if isinstance(space, spaces.Tuple) else ()


def leaves(
    space: spaces.Space[Any], role: str, path: Path = ()
) -> Iterator[tuple[Path, spaces.Space[Any]]]:
    """The array-valued spaces inside this one. `role` is "observation" or "action".

    Text that is only a part of an observation is passed over.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in parts_of(space):
            yield from leaves(part, role, (*path, key))
    elif isinstance(space, LEAF_SPACES):
        yield path, space
    elif not isinstance(space, spaces.Space):
        kind = type(space)
        found = "missing" if space is None else f"a {kind.__module__}.{kind.__name__}"
        raise GameError(
            f"The environment's {role}_space is {found}. Give it a space from gymnasium.spaces."
        )
    elif not (role == "observation" and path and is_text(space)):
        where = f" at {name_of(path)!r}" if path else ""
        raise GameError(
            f"The {role} space{where} is a {type(space).__name__}, which cannot be trained on. "
            "Wrap the environment to give Box, Discrete, MultiDiscrete or MultiBinary, "
            "or Dict and Tuple of those."
        )


def is_text(space: spaces.Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind == "U"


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
