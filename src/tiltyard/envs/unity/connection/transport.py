"""Serving the protocol's one gRPC method, a call at a time."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any, Protocol, cast

import grpc

from tiltyard.envs.unity.protocol import limits, schema

FLUSH_SECONDS = 0.5
_QUEUE_SECONDS = 2**31 - 1

# Given each request, on the transport's thread. None stands for one that never arrived whole,
# which takes no reply: gRPC gives no other sign of having refused a message for its size.
OnCall = Callable[[bytes | None], None]


def options() -> tuple[tuple[str, int], ...]:
    return (
        ("grpc.so_reuseport", 0),  # or two trainers would share a port, and a game's calls
        ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
        # A restarted Editor's call waits its turn through a long update. gRPC would allow it 30 s.
        ("grpc.server_max_unrequested_time_in_server", _QUEUE_SECONDS),
        # Unity compresses nothing, and a compressed message could grow past the limit.
        ("grpc.compression_enabled_algorithms_bitset", 1 << grpc.Compression.NoCompression.value),
    )


class Transport(Protocol):
    def __init__(self, addresses: Sequence[str], on_call: OnCall) -> None:
        """Start serving. Raises RuntimeError if an address cannot be had."""

    def reply(self, message: bytes) -> None:
        """To the open call, from any thread. Without one it is dropped, or goes to the next."""

    def close(self) -> None:
        """After a moment for the last reply to leave."""


class PublicTransport:
    """On `grpc.server`."""

    def __init__(self, addresses: Sequence[str], on_call: OnCall) -> None:
        self._on_call, self._has_arrived = on_call, False
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._worker = _Worker(self._after_call)
        methods: dict[str, Any] = {schema.METHOD: grpc.unary_unary_rpc_method_handler(self._hold)}
        handler = grpc.method_handlers_generic_handler(schema.SERVICE, methods)
        self._server = grpc.server(cast(Any, self._worker), [handler], options=options())
        for address in addresses:
            self._server.add_insecure_port(address)
        self._server.start()
        self._worker.thread.start()

    def reply(self, message: bytes) -> None:
        self._replies.put(message)

    def close(self) -> None:
        self._server.stop(FLUSH_SECONDS).wait()
        self._worker.shutdown()

    def _hold(self, request: bytes, _context: object) -> bytes:
        self._has_arrived = True
        self._on_call(request)
        return self._replies.get()

    def _after_call(self) -> None:
        if not self._has_arrived:
            self._on_call(None)
        self._has_arrived = False


class _Worker(Executor):
    """One thread. Unlike a `ThreadPoolExecutor`'s, it cannot block exit while a call is open."""

    def __init__(self, after_job: Callable[[], None]) -> None:
        self._after_job = after_job
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="unity-server", daemon=True)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put(lambda: future.set_result(fn(*args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._jobs.put(None)

    def _run(self) -> None:
        while job := self._jobs.get():
            job()
            self._after_job()
