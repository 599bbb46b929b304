"""A `Transport` on gRPC's completion queue, below `grpc.server`.

That server passes each call back and forth between two threads, which doubles its cost.
The binding is private to grpcio, so `server.py` tries a call before it relies on this.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from tiltyard.envs.unity.connection.transport import FLUSH_SECONDS, OnCall, options
from tiltyard.envs.unity.protocol import schema

_NO_FLAGS = 0
_METHOD_PATH = schema.METHOD_PATH.encode()


class CoreTransport:
    """Each operation is tagged with the method that handles its completion."""

    def __init__(self, addresses: Sequence[str], on_call: OnCall) -> None:
        self._core = core = import_module("grpc._cython.cygrpc")
        self._on_call = on_call
        self._open: list[Any] = []  # at most one call. Two threads cannot both pop it
        self._is_serving, self._lock = True, threading.Lock()
        self._events = core.CompletionQueue()
        self._server = core.Server(options(), False)
        self._server.register_completion_queue(self._events)
        for address in addresses:
            if not self._server.add_http2_port(address.encode()):
                raise RuntimeError(f"cannot listen on {address}")
        self._server.start()
        self._expect_call()
        self._thread = threading.Thread(target=self._run, name="unity-server", daemon=True)
        self._thread.start()

    def reply(self, message: bytes) -> None:
        sending = self._core.SendMessageOperation(message, _NO_FLAGS)
        operations = sending, *self._poll_exit(self._core.StatusCode.ok)
        with suppress(IndexError):
            self._open.pop().start_server_batch(operations, self._expect_call)

    def close(self) -> None:
        with self._lock:
            self._is_serving = False
            self._server.shutdown(self._events, None)
        self._thread.join(FLUSH_SECONDS)
        with self._lock:
            self._server.cancel_all_calls()
        self._open.clear()
        self._thread.join(FLUSH_SECONDS)

    def _run(self) -> None:
        while _handle(self._events.poll()):
            pass
        with self._lock:
            self._server.destroy()

    def _expect_call(self, _event: object = None) -> None:
        with self._lock:
            if self._is_serving:
                self._server.request_call(self._events, self._events, self._accept)

    def _accept(self, event: Any) -> None:
        if not event.success:  # the server is shutting down
            return
        call = event.call
        if event.call_details.method == _METHOD_PATH:
            receiving = self._core.ReceiveMessageOperation(_NO_FLAGS)
            call.start_server_batch((receiving,), lambda _: self._take(call, receiving.message()))
        else:
            self._refuse(call)

    def _take(self, call: Any, request: bytes | None) -> None:
        if request is None:
            self._refuse(call)
        else:
            self._open.append(call)
        self._on_call(request)

    def _refuse(self, call: Any) -> None:
        operations = self._poll_exit(self._core.StatusCode.unimplemented)
        call.start_server_batch(operations, self._expect_call)

    def _poll_exit(self, status: int) -> tuple[Any, ...]:
        core = self._core
        return (
            core.SendInitialMetadataOperation(None, _NO_FLAGS),
            core.SendStatusFromServerOperation(None, status, b"", _NO_FLAGS),
            core.ReceiveCloseOnServerOperation(_NO_FLAGS),
        )


def _handle(event: Any) -> bool:
    """False at the shutdown, which waits until no call is held: so no event may outlive this."""
    handler: Callable[[Any], None] | None = event.tag
    if handler:
        handler(event)
    return handler is not None
