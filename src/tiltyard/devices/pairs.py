"""Computing two independent things at once, on two cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Protocol, TypeVar

import torch

First = TypeVar("First")
Second = TypeVar("Second")

_PLAIN = torch.empty(0)


class Both(Protocol):
    def __call__(
        self, first: Callable[[], First], second: Callable[[], Second], /
    ) -> tuple[First, Second]: ...


def in_turn(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    return first(), second()


class SideBySide:
    """Gives the same results as `in_turn`, outside autograd.

    For middling layers this gains more than torch's own threads, which meet after every operation.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "second-core", torch.set_num_threads, (1,))

    def __call__(
        self, first: Callable[[], First], second: Callable[[], Second]
    ) -> tuple[First, Second]:
        if torch.overrides.has_torch_function([_PLAIN]):  # a tracer sees only its own thread
            return in_turn(first, second)
        later = self._thread.submit(_inferring, second)
        try:
            return first(), later.result()
        finally:
            wait([later])  # so that nothing is still being written after Ctrl-C


def _inferring(work: Callable[[], Second]) -> Second:
    with torch.inference_mode():
        return work()
