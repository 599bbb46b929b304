"""The trainer's side: a thread that keeps state.json fresh, and takes in requests."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tiltyard.errors import RunError, TiltyardError
from tiltyard.runs import files
from tiltyard.runs.steering.requests import (
    POLL_SECONDS,
    REQUEST,
    REQUESTS,
    TAKEN,
    Call,
    Reply,
    Request,
)
from tiltyard.runs.steering.state import STATE_FILE, State

_WRITE_SECONDS = 1.0
_STALE_SECONDS = 300  # after which a file's caller must have been killed


class Endpoint:
    """A stop is acted on at once, even while the game is silent. The rest wait in `calls`."""

    def __init__(self, folder: Path, on_stop: Callable[[], None]) -> None:
        self._folder, self._on_stop = folder, on_stop
        self._state = State(started=time.time())
        self._is_closing = threading.Event()
        self.is_replacing: Callable[[], bool] = lambda: False
        self.calls: deque[tuple[Call, Request]] = deque()

    def update(self, **fields: Any) -> None:
        """For the next write. Set `state` before the end, or it is `stopped`."""
        self._state = self._state.model_copy(update=fields)

    def carry_on_from(self, earlier: State) -> None:
        """Show how far a resumed run had come, while its game and checkpoint load."""
        at_rest = {"steps_per_second": None, "max_steps": None}  # its budget may have changed
        behaviors = {k: each.model_copy(update=at_rest) for k, each in earlier.behaviors.items()}
        self.update(behaviors=behaviors, lessons=earlier.lessons)

    @contextmanager
    def serving(self, *, leaves_trace: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Unless it `leaves_trace`, the earlier state.json is put back at the end."""
        path, earlier = self._folder / STATE_FILE, None
        with suppress(OSError):
            earlier = files.read(path)
        self._sweep(0)  # they were meant for an earlier process
        self._write(is_last=False)
        thread = threading.Thread(target=self._serve, name="requests", daemon=True)
        thread.start()
        try:
            yield
        except Exception as error:
            is_ours = isinstance(error, TiltyardError)
            self.update(state="failed", error=str(error) if is_ours else repr(error))
            raise
        finally:
            self._is_closing.set()
            thread.join()
            if self._state.state == "running":
                self.update(state="stopped")
            with suppress(OSError, RunError):
                if leaves_trace():
                    self._write(is_last=True)
                elif earlier:
                    files.write(path, earlier)
                else:
                    path.unlink()

    def _serve(self) -> None:
        next_write = 0.0
        while not self._is_closing.wait(POLL_SECONDS):
            for file in sorted((self._folder / REQUESTS).glob(f"*{REQUEST}")):
                with suppress(OSError):  # withdrawn, or else there for the next look
                    content = file.read_bytes()
                    file.rename(file.with_suffix(TAKEN))
                    self._take(Call(self._folder, file.stem), content)
            if time.monotonic() >= next_write:
                next_write = time.monotonic() + _WRITE_SECONDS
                self._write(is_last=False)
                self._sweep(_STALE_SECONDS)

    def _take(self, call: Call, content: bytes) -> None:
        try:
            request = Request.model_validate_json(content)
        except ValueError:
            call.reply(Reply(error="The run's Tiltyard does not know this request."))
            return
        if request.command == "stop":
            self._on_stop()
            call.reply(Reply())
        else:
            self.calls.append((call, request))

    def _write(self, *, is_last: bool) -> None:
        # Only the last write tells of an end, by which time the game has been closed.
        fields = {"written": time.time()} | ({} if is_last else {"state": "running"})
        fields["is_replacing"] = self.is_replacing()
        content = self._state.model_copy(update=fields).model_dump_json(indent=2)
        with suppress(RunError):  # a full disk must not end the training
            files.write(self._folder / STATE_FILE, content, durable=is_last)

    def _sweep(self, age: float) -> None:
        for file in (self._folder / REQUESTS).glob("*"):
            with suppress(OSError):
                is_waiting = any(call.stem == file.stem for call, _ in self.calls.copy())
                if not age or (time.time() - file.stat().st_mtime > age and not is_waiting):
                    file.unlink()
