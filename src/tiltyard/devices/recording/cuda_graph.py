"""Replaying a function's kernels as one CUDA graph.

A small network's kernels take a few microseconds each, and launching them one by one takes longer.
"""

import logging
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple

import torch
from torch import Tensor

from tiltyard.devices.recording.trees import Arguments, Result, copied, form, leaves, mapped
from tiltyard.system.garbage import collection_paused

logger = logging.getLogger(__name__)

_MOST_GRAPHS = 64  # of one function. Calls with yet other shapes are made as usual
_ONE_CAPTURE_AT_A_TIME = threading.Lock()


class _Graph(NamedTuple):
    replay: Callable[[], object]
    inputs: list[Any]  # a tensor in the place of each tensor and float among the arguments
    result: Any


class Captured(Generic[*Arguments, Result]):
    """Stands in for `function`, with a graph for each shape of its arguments that comes twice.

    The function keeps to the rules of `Recorded`, except that it may change any state in place.
    """

    def __init__(self, function: Callable[[*Arguments], Result], device: torch.device) -> None:
        self._function = function
        self._device, self._recorder = device, _Recorder(device)
        self._graphs: dict[Hashable, _Graph] = {}
        self._seen: set[Hashable] = set()  # a first call sets up what cannot be set up in a capture
        self._room = _MOST_GRAPHS

    def __call__(self, *given: *Arguments) -> Result:
        values = leaves(given)
        shapes = tuple(map(form, values))
        graph = self._graphs.get(shapes)
        if graph is None and self._room:
            graph = self._capture(shapes, given) if shapes in self._seen else None
            self._seen.add(shapes)
        if graph is None:
            return self._function(*mapped(self._on_device, given))
        for place, value in zip(graph.inputs, values, strict=True):
            if isinstance(value, float):
                place.fill_(value)
            elif isinstance(value, Tensor) and value.numel():
                place.copy_(value, non_blocking=True)
        graph.replay()
        result: Result = mapped(copied, graph.result)  # which the next replay would overwrite
        return result

    def _capture(self, shapes: Hashable, given: Any) -> _Graph | None:
        inputs = mapped(lambda each: copied(self._on_device(each)), given)
        try:
            replay, result = self._recorder.record(lambda: self._function(*inputs))
        except RuntimeError as error:
            logger.warning(
                "CUDA could not capture a graph, so training is slower than it could be: %s",
                str(error).partition("\n")[0],
            )
            self._room = 0
            return None
        self._room -= 1
        return self._graphs.setdefault(shapes, _Graph(replay, leaves(inputs), result))

    def _on_device(self, value: Any) -> Any:
        if isinstance(value, float):
            return torch.full((), value, device=self._device)
        return value.to(self._device, non_blocking=True) if isinstance(value, Tensor) else value


class _Recorder:
    """Its graphs share their memory, so each one's result must be copied before another runs."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._pool = torch.cuda.graph_pool_handle()

    def record(self, work: Callable[[], Result]) -> tuple[Callable[[], object], Result]:
        """`torch.cuda.graph` would wait for the device, and stay on its stream after an error."""
        graph = torch.cuda.CUDAGraph()
        # Freeing an old graph would spoil this one.
        with _ONE_CAPTURE_AT_A_TIME, torch.cuda.stream(self._stream), collection_paused():
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                return graph.replay, work()
            finally:
                graph.capture_end()


def captured_if(
    wanted: bool, function: Callable[[*Arguments], Result], device: torch.device
) -> Callable[[*Arguments], Result]:
    return Captured(function, device) if wanted else function
