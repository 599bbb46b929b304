"""Messages between a trainer and its own worker: through a pipe, with large arrays beside it."""

import mmap
import os
import pickle
import sys
import tempfile
from typing import IO, Any
from uuid import uuid4

_LEAST_BYTES = 16_384  # of an array that is worth keeping out of the pipe
_SHARED_BYTES = 2**26  # only the pages that are used take memory


def new_memory_handle() -> str | int:
    """A name on Windows, and elsewhere a descriptor. Neither leaves a file behind after a kill."""
    if sys.platform == "win32":
        return f"tiltyard-{uuid4().hex}"
    with tempfile.TemporaryFile() as file:
        file.truncate(_SHARED_BYTES)
        return os.dup(file.fileno())


def open_memory(handle: str | int) -> mmap.mmap:
    """It closes a descriptor, so the worker must have been given that first."""
    if sys.platform == "win32":
        return mmap.mmap(-1, _SHARED_BYTES, tagname=str(handle))
    with os.fdopen(int(handle), "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


class Channel:
    """One message is under way at a time, so both ends can use all of the shared `memory`."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self.memory: mmap.mmap | None = None

    def send(self, message: Any) -> None:
        spans: list[tuple[int, int]] = []

        def stays_in_message(buffer: pickle.PickleBuffer) -> bool:
            content, start = buffer.raw(), spans[-1][1] if spans else 0
            if not (self.memory and _LEAST_BYTES <= len(content) <= len(self.memory) - start):
                return True
            self.memory[start : start + len(content)] = content
            spans.append((start, start + len(content)))
            return False

        content = pickle.dumps(message, 5, buffer_callback=stays_in_message)
        pickle.dump((spans, content), self._outgoing, 5)
        self._outgoing.flush()

    def receive(self) -> Any:
        """Raises `EOFError` if the other end has gone. The arrays are the receiver's own."""
        try:
            spans, content = pickle.load(self._incoming)
        except pickle.UnpicklingError as error:  # it died in the middle of one
            raise EOFError from error
        with memoryview(self.memory or b"") as shared:
            return pickle.loads(content, buffers=[bytearray(shared[a:b]) for a, b in spans])
