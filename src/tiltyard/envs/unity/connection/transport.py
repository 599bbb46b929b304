"""The gRPC server that one player calls. It holds one call at a time, and never parses it."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from typing import Any, Protocol, cast

import grpc

from tiltyard.console import in_units
from tiltyard.envs.unity.connection.ports import PortUnavailable, find_port, listening_hosts
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import CLOSING

logger = logging.getLogger(__name__)

_NO_FLAGS = 0
_METHOD_PATH = schema.METHOD_PATH.encode()
_TRIAL_SECONDS = 3.0
_FLUSH_SECONDS = 0.5
_QUEUE_SECONDS = 2**31 - 1

# Receives each request, on the transport's thread. None stands for one that never arrived whole,
# which takes no reply: gRPC gives no other sign of having refused a message for its size.
OnCall = Callable[[bytes | None], None]


def _options() -> tuple[tuple[str, int], ...]:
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
        """Reply to the open call, from any thread. With none open, the next call may get it."""

    def close(self) -> None:
        """Stop serving, after giving the last reply a moment to be sent."""


class Server:
    """Hands each request to `deliver`, on another thread, and holds the call until `answer`."""

    def __init__(
        self,
        port: int | None,
        listen: str | None,
        deliver: Callable[[bytes], None],
        transport: type[Transport],
    ) -> None:
        """Listen on `port`, or on a free port if it is None."""
        hosts = listening_hosts(listen)
        self.port = port = find_port(hosts, port)
        self.has_call = self.has_lost_a_call = False
        self._deliver, self._closing = deliver, False
        addresses = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host in hosts]
        try:
            self._transport = transport(addresses, self._on_call)
        except RuntimeError as error:  # taken in the instant since it was found free
            raise PortUnavailable(f"Port {port} is in use. Try again.") from error

    def answer(self, reply: bytes) -> None:
        self.has_call = False
        self._transport.reply(reply)

    def ask_to_quit(self) -> None:
        """Tell the game to quit, in answer to the open call or to its next."""
        self._closing = True
        self._transport.reply(CLOSING)

    def close(self) -> None:
        try:
            self.ask_to_quit()
        finally:
            self._transport.close()

    def _on_call(self, request: bytes | None) -> None:
        if self._closing:
            self._transport.reply(CLOSING)
        elif request is not None:
            self.has_call = True
            self._deliver(request)
        elif not self.has_lost_a_call:
            self.has_lost_a_call = True
            logger.warning(
                "A message to port %d was lost. Unless the game ended while sending it, it was "
                "above the limit of %s: use fewer agents in each player, or smaller observations.",
                *(self.port, in_units(limits.MESSAGE_BYTES)),
            )


class CoreTransport:
    """Uses gRPC's completion queue. Each operation is tagged with the method that handles its end.

    `grpc.server` passes each call back and forth between two threads, which doubles its cost.
    The binding is private to grpcio, so `fastest_transport` tries a call before it relies on this.
    """

    def __init__(self, addresses: Sequence[str], on_call: OnCall) -> None:
        self._core = core = import_module("grpc._cython.cygrpc")
        self._on_call = on_call
        self._open: list[Any] = []  # at most one call. Two threads cannot both pop it
        self._is_serving, self._lock = True, threading.Lock()
        self._events = core.CompletionQueue()
        self._server = core.Server(_options(), False)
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
        self._thread.join(_FLUSH_SECONDS)
        with self._lock:
            self._server.cancel_all_calls()
        self._open.clear()
        self._thread.join(_FLUSH_SECONDS)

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
    """Run an event's handler; False at shutdown. Shutdown waits for calls, so keep no event."""
    handler: Callable[[Any], None] | None = event.tag
    if handler:
        handler(event)
    return handler is not None


class PublicTransport:
    """Uses the public `grpc.server`. It is the slower fallback for `CoreTransport`."""

    def __init__(self, addresses: Sequence[str], on_call: OnCall) -> None:
        self._on_call, self._has_arrived = on_call, False
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._worker = _Worker(self._after_call)
        methods: dict[str, Any] = {schema.METHOD: grpc.unary_unary_rpc_method_handler(self._hold)}
        handler = grpc.method_handlers_generic_handler(schema.SERVICE, methods)
        self._server = grpc.server(cast(Any, self._worker), [handler], options=_options())
        for address in addresses:
            self._server.add_insecure_port(address)
        self._server.start()
        self._worker.thread.start()

    def reply(self, message: bytes) -> None:
        self._replies.put(message)

    def close(self) -> None:
        self._server.stop(_FLUSH_SECONDS).wait()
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


@cache
def fastest_transport() -> type[Transport]:
    """Return `CoreTransport` if a trial call works. A new release of grpcio may break it."""
    try:
        _try_a_call(CoreTransport)
    except Exception as error:
        logger.warning(
            "Each step will take a little longer, since the fast way to use grpcio %s failed: "
            "%r. Look for a newer Tiltyard.",
            *(grpc.__version__, error),
        )
        return PublicTransport
    return CoreTransport


def _try_a_call(transport: type[Transport]) -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    with (
        closing(Server(None, None, requests.put, transport)) as server,
        grpc.insecure_channel(f"127.0.0.1:{server.port}", [("grpc.enable_http_proxy", 0)]) as line,
    ):
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = line.unary_unary(schema.METHOD_PATH)
        reply = call.future(b"echo", _TRIAL_SECONDS)
        server.answer(requests.get(timeout=_TRIAL_SECONDS))
        if reply.result() != b"echo":
            raise ValueError("a message was garbled")
