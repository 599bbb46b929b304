"""Differentiates a network without autograd, from a list of its steps that is recorded once.

On a small minibatch, autograd spends longer on recording operations than on computing them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from tiltyard.networks.ops.primitive import Backward, Primitive, Value


class NoFastForm(Exception):
    """Part of the network or of its loss can only be differentiated by autograd."""


@dataclass(frozen=True)
class _Slot:
    index: int
    follows_weights: bool = False


class _Step(NamedTuple):
    run: Callable[..., tuple[Any, Backward]]
    sources: list[int]
    constants: tuple[Any, ...]
    result: int
    follows_weights: bool  # whether its inputs depend on any


class FastOps:
    """Use it under `torch.inference_mode`, once the network's optimiser has made its `.grad`s."""

    def __init__(self, compute: Callable[..., Sequence[Value]], inputs: int) -> None:
        """`compute(ops, *inputs)` returns the network's outputs. Any of them may be None."""
        self._steps: list[_Step] = []
        self._size = self._inputs = inputs
        outputs = compute(self, *map(_Slot, range(inputs)))
        self._outputs = [-1 if each is None else each.index for each in outputs]

    def __call__(self, primitive: Primitive, /, *arguments: Any) -> Value:
        if primitive.fast is None:
            raise NoFastForm
        sources = [each for each in arguments if isinstance(each, _Slot)]
        constants, start = arguments[len(sources) :], self._size
        self._size += primitive.results
        follows = any(each.follows_weights for each in sources)
        indices = [each.index for each in sources]
        self._steps.append(_Step(primitive.fast, indices, constants, start, follows))
        follows |= any(isinstance(each, nn.Module | nn.Parameter) for each in constants)
        results = [_Slot(index, follows) for index in range(start, self._size)]
        return results if primitive.results > 1 else results[0]

    def forward(self, *inputs: Tensor) -> tuple[list[Any], list[Backward]]:
        """Returns the outputs, and a tape for one call of `backward`."""
        values: list[Any] = [*inputs]
        tape = []
        for run, sources, constants, _, _ in self._steps:
            result, backward = run(*map(values.__getitem__, sources), *constants)
            values += result if isinstance(result, tuple) else [result]
            tape.append(backward)
        values.append(None)  # for the absent outputs
        return [values[index] for index in self._outputs], tape

    def backward(
        self, tape: list[Backward], *gradients: Tensor | None, to_inputs: bool = False
    ) -> list[Any]:
        """From the outputs' gradients, overwrite the weights', or else return the inputs'."""
        found: list[Any] = [None] * (self._size + 1)
        for index, gradient in zip(self._outputs, gradients, strict=False):
            found[index] = gradient
        for _, sources, _, result, follows_weights in reversed(self._steps):
            backward, gradient = tape.pop(), found[result]
            if gradient is None:
                continue
            found[result] = None  # so that its memory is reused at once
            earlier = backward(gradient, to_inputs or follows_weights, not to_inputs)
            for index, each in zip(sources, earlier, strict=False):
                found[index] = each if found[index] is None else found[index] + each
        return found[: self._inputs]
