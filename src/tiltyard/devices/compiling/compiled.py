"""A stand-in for a torch function, which runs it in onnxruntime once that is worth setting up."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, Generic

import torch

from tiltyard.devices.compiling.program import Program
from tiltyard.devices.graphs import Arguments, Result
from tiltyard.devices.trees import form, leaves

logger = logging.getLogger(__name__)

# Compiling takes about as long as this many calls save. It is a count, so a seeded run repeats.
CALLS_BEFORE = 50
_MOST_PROGRAMS = 4  # of one function. Calls with yet other shapes are left to torch


class Compiled(Generic[*Arguments, Result]):
    """Stands in for `function` on the CPU, with a program for each shape that comes often.

    For a small network, a program is about twice as quick. The function keeps to the rules of
    `Captured`, and may overwrite state only if it does not read it. It stays with torch if it is
    too large or has no ONNX form, or if its program gives another result.
    """

    def __init__(self, function: Callable[[*Arguments], Result], at_once: bool = False) -> None:
        self._function, self._calls_before = function, 1 if at_once else CALLS_BEFORE
        self.programs: dict[Hashable, Program] = {}
        self._unchecked: dict[Hashable, Program] = {}
        self._calls: Counter[Hashable] = Counter()
        self._room = _MOST_PROGRAMS

    def __call__(self, *given: *Arguments) -> Result:
        values = leaves(given)
        if program := self.programs.get(key := tuple(map(form, values))):
            result: Result = program.run(values)
            return result
        if self._room:
            try:
                self._prepare(key, given)
            except Exception as reason:  # one of the function's own will be raised again below
                logger.debug("Part of an update stays with torch: %r", reason)
                self._room = 0
        return self._function(*given)

    def _prepare(self, key: Hashable, given: Any) -> None:
        """The check waits for other arguments and weights, to show any that were built in."""
        self._calls[key] += 1
        if self._calls[key] == self._calls_before:
            self._unchecked[key] = Program(self._function, given)
        elif program := self._unchecked.pop(key, None):
            program.check(self._function(*given), leaves(given))
            self.programs[key] = program
            self._room -= 1


def compiled_for(
    device: torch.device, function: Callable[[*Arguments], Result], *, at_once: bool = False
) -> Callable[[*Arguments], Result]:
    return Compiled(function, at_once) if device.type == "cpu" else function
