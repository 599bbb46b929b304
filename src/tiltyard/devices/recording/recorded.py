"""A stand-in for a torch function on the CPU, which records it for each shape that comes often."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Generic

import torch
from torch import Tensor

from tiltyard.devices.recording.onnx_program import OnnxProgram
from tiltyard.devices.recording.tape import Tape, Unrecordable
from tiltyard.devices.recording.torch_calls import TorchCalls
from tiltyard.devices.recording.trees import (
    Arguments,
    Result,
    copied,
    form,
    leaves,
    mapped,
    tensors,
)

logger = logging.getLogger(__name__)

TOLERANCE = 1e-3  # of each result and each parameter's gradient, by its norm
CALLS_BEFORE = 8  # with one shape, before it is recorded. It is a count, so a seeded run repeats
_MOST_SHAPES = 16  # of one function. Calls with yet other shapes are made as usual

Executor = Callable[[Sequence[Any]], list[Tensor]]  # from the arguments' leaves to the result's


class Recorded(Generic[*Arguments, Result]):
    """A shape runs as usual until a recording of it has given the function's own results.

    Arguments and results are tensors, floats and constants, in any tuples, lists and dicts. The
    function must take all that varies as arguments, and must not look at a tensor's values. Floats
    may reach it as 0-d tensors. It may read state, and `copy_` into other state.
    """

    def __init__(
        self,
        function: Callable[[*Arguments], Result],
        has_spare_core: bool = False,
        at_once: bool = False,
    ) -> None:
        self._function = function
        self._calls_before = 2 if at_once else CALLS_BEFORE  # the first may set things up
        self._kinds = OnnxProgram, partial(TorchCalls, has_spare_core=has_spare_core)
        self.executors: dict[Hashable, tuple[Executor, Any]] = {}  # each with an example result
        self._unchecked: dict[Hashable, Tape] = {}
        self._calls: Counter[Hashable] = Counter()
        self._room = _MOST_SHAPES

    def __call__(self, *given: *Arguments) -> Result:
        values = leaves(given)
        result: Result
        if known := self.executors.get(shapes := tuple(map(form, values))):
            outputs = iter(known[0](values))
            result = mapped(lambda x: next(outputs) if isinstance(x, Tensor) else x, known[1])
            return result
        self._calls[shapes] += 1
        if tape := self._unchecked.pop(shapes, None):
            # With other arguments and weights than the tape's, to show any that were built in.
            self._check(tape, shapes, mapped(_own_tensor, given))
        elif self._room and self._calls[shapes] >= self._calls_before:
            self._room -= 1
            self._unchecked[shapes] = tape = Tape(self._function, mapped(_own_tensor, given))
            result = mapped(copied, tape.result)
            return result
        return self._function(*given)

    def _check(self, tape: Tape, shapes: Hashable, given: Any) -> None:
        state = list(tape.writes.values())
        expected = [each.clone() for each in tensors([self._function(*given), state])]
        if not all(each.isfinite().all() for each in expected):  # an update that will be undone
            self._unchecked[shapes] = tape
            return
        for kind in self._kinds:
            try:
                if tape.refusal:
                    raise Unrecordable(tape.refusal)
                executor = kind(tape)
                for each in state:
                    each.fill_(torch.nan)
                _require_close([*executor(leaves(given)), *state], expected)
            except Exception as error:  # torch and onnxruntime have many kinds
                logger.debug("An executor cannot run a recording: %r", reason := error)
            else:
                self.executors[shapes] = executor, tape.result
                return
        logger.warning("An update could not be recorded, so training is slower: %s.", reason)
        self._room, self._unchecked = 0, {}


def _own_tensor(leaf: Any) -> Any:
    """A tensor that is given twice must be two arguments."""
    if isinstance(leaf, float):
        return torch.tensor(leaf)
    return leaf.detach() if isinstance(leaf, Tensor) else leaf


def _require_close(found: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    for ours, right in zip(found, expected, strict=True):
        if not (ours.float() - right.float()).norm() <= TOLERANCE * right.float().norm() + 1e-6:
            raise Unrecordable("it gives another result")


def recorded(
    function: Callable[[*Arguments], Result],
    device: torch.device,
    has_spare_core: bool = False,
    at_once: bool = False,
) -> Callable[[*Arguments], Result]:
    """On a GPU, the whole step that calls `function` is captured instead."""
    return Recorded(function, has_spare_core, at_once) if device.type == "cpu" else function
