"""One definition of a network, from which its torch and ONNX forms both follow.

A `Block` says what it computes by calling `ops(primitive, *arguments)`. Which form of the primitive
is used depends on `ops`: `torch_ops` or an `OnnxOps`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import nn

Value = Any  # a tensor, or the name of one in an ONNX graph


@dataclass(frozen=True, kw_only=True)
class Primitive:
    """The forms of one operation. Each takes its input values first, then weights and options."""

    torch: Callable[..., Any]
    onnx: Callable[..., Any]  # which is given the graph before the other arguments


class Ops(Protocol):
    def __call__(self, primitive: Primitive, /, *arguments: Any) -> Value: ...


def torch_ops(primitive: Primitive, /, *arguments: Any) -> Value:
    return primitive.torch(*arguments)


class Block(nn.Module):
    """A module that defines `compute(ops, ...)` in place of `forward`."""

    compute: Callable[..., Any]

    def forward(self, *inputs: Any) -> Any:
        return self.compute(torch_ops, *inputs)
