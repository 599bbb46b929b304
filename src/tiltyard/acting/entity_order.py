"""The order in which a Unity package hands a buffer sensor's floats to a model.

Before 3.0 they are copied, in order, into a tensor that Barracuda keeps channels last. An input of
`[batch, entities, features]` therefore arrives scrambled, and the model must put it right.
"""

from typing import Any

from numpy.typing import NDArray


def scrambles(package: str | None) -> bool:
    """`package` is a version of com.unity.ml-agents, or None if none is known."""
    return package is not None and package.partition(".")[0] in ("0", "1", "2")


def scrambled(entities: NDArray[Any]) -> NDArray[Any]:
    """What such a package's model is given for `[rows, entities, features]`."""
    rows, count, features = entities.shape
    return entities.reshape(rows, features, count).transpose(0, 2, 1)
