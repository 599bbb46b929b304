"""One trace of a function, run by onnxruntime directly on the memory of its weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tiltyard.devices.compiling.operations import Untranslatable
from tiltyard.devices.compiling.tracing import Tracer
from tiltyard.devices.runtime import open_session
from tiltyard.devices.trees import leaves, mapped, tensors

_TOLERANCE = 0.05  # of each output's norm. torch may have rounded its own to bfloat16


class Program:
    """For arguments of the same forms as `example`."""

    def __init__(self, function: Callable[..., Any], example: tuple[Any, ...]) -> None:
        arguments = mapped(_own_tensor, example)
        with Tracer() as tracer:
            result = function(*arguments)
        self._state = list(tracer.outputs.values())
        self._result = mapped(lambda each: _place_for(each, tracer), result)
        read = set(tracer.inputs.values())
        self._places = [
            (index, leaf.numpy())
            for index, leaf in enumerate(leaves(arguments))
            if isinstance(leaf, Tensor) and leaf in read
        ]
        self._session = open_session(tracer.graph.model(), repeats=True)
        self._binding = binding = self._session.io_binding()
        self._bound = tracer.inputs, tracer.outputs  # onnxruntime holds only their addresses
        for bind, named in zip((binding.bind_input, binding.bind_output), self._bound, strict=True):
            for name, tensor in named.items():
                bind(name, "cpu", 0, tensor.detach().numpy().dtype, tensor.shape, tensor.data_ptr())

    def run(self, arguments: list[Any]) -> Any:
        """`arguments` are the leaves of the function's."""
        for index, place in self._places:
            value = arguments[index]
            place[...] = value.numpy() if isinstance(value, Tensor) else value
        self._session.run_with_iobinding(self._binding)
        return mapped(_taken, self._result)

    def check(self, result: Any, arguments: list[Any]) -> None:
        """Against the function's own `result`, and the state that it has just overwritten."""
        expected = [each.clone() for each in tensors([result, self._state])]
        for each in self._state:
            each.fill_(np.nan)
        found = tensors([self.run(arguments), self._state])
        for ours, right in zip(found, expected, strict=True):
            if not (ours - right).norm() <= _TOLERANCE * right.norm() + 1e-6:
                raise Untranslatable("a result that differs")


def _own_tensor(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.clone(memory_format=torch.contiguous_format)
    return torch.tensor(leaf) if isinstance(leaf, float) else leaf


def _place_for(leaf: Any, tracer: Tracer) -> Any:
    """For a tensor, the array to which each run will write it."""
    if not isinstance(leaf, Tensor):
        return leaf
    tracer.output(tracer.symbol(leaf), place := _own_tensor(leaf))
    return place.numpy()


def _taken(leaf: Any) -> Any:
    return torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf
