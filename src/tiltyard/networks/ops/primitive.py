"""One definition of a network, from which its torch, ONNX and fast forms all follow.

A `Block` says what it computes by calling `ops(primitive, *arguments)`. Which form of the primitive
is used depends on `ops`: `torch_ops`, an `OnnxOps` or a `FastOps`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

Value = Any  # a tensor, or what stands for one while a network is being recorded
# Given the result's gradient, it returns the input values' if the first flag is set, and overwrites
# each parameter's `.grad` if the second is.
Backward = Callable[[Tensor, bool, bool], Sequence[Tensor]]


@dataclass(frozen=True, kw_only=True)
class Primitive:
    """The forms of one operation. Each takes its input values first, then weights and options."""

    torch: Callable[..., Any]
    onnx: Callable[..., Any]  # which is given the graph before the other arguments
    fast: Callable[..., tuple[Any, Backward]] | None = None  # without it, learners use autograd
    results: int = 1  # of several, only the first is differentiated in the fast form


class Ops(Protocol):
    def __call__(self, primitive: Primitive, /, *arguments: Any) -> Value: ...


def torch_ops(primitive: Primitive, /, *arguments: Any) -> Value:
    return primitive.torch(*arguments)


class Block(nn.Module):
    """A module that defines `compute(ops, ...)` in place of `forward`."""

    compute: Callable[..., Any]

    def forward(self, *inputs: Any) -> Any:
        return self.compute(torch_ops, *inputs)
