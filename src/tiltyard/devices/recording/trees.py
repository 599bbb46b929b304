"""Values in nested tuples, lists and dicts, as recorded functions take and return them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, TypeVarTuple

from torch import Tensor

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_BRANCHES = tuple, list, dict


def leaves(tree: Any) -> list[Any]:
    """A dict's keys are among them."""
    found = []
    for branch in tree.items() if isinstance(tree, dict) else tree:
        if isinstance(branch, _BRANCHES):
            found += leaves(branch)
        else:
            found.append(branch)
    return found


def tensors(tree: Any) -> list[Tensor]:
    return [each for each in leaves(tree) if isinstance(each, Tensor)]


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(change, branch) for key, branch in tree.items()}
    if isinstance(tree, _BRANCHES):
        return getattr(tree, "_make", type(tree))([mapped(change, branch) for branch in tree])
    return change(tree)


def form(leaf: Any) -> Hashable:
    """What a recording depends on: a tensor's layout and type, and any constant but a float."""
    if isinstance(leaf, Tensor):
        return leaf.shape, leaf.stride(), leaf.dtype
    return float if isinstance(leaf, float) else leaf


def copied(leaf: Any) -> Any:
    return leaf.clone() if isinstance(leaf, Tensor) else leaf
