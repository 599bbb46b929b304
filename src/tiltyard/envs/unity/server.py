"""The gRPC server that one player calls. It passes bytes along and knows nothing of them."""

import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any, cast

import grpc

from tiltyard.console import in_units
from tiltyard.envs.unity import limits, schema
from tiltyard.envs.unity.wire import CLOSING
from tiltyard.errors import GameError

logger = logging.getLogger(__name__)

_FREE_PORT_ATTEMPTS = 10
_FLUSH_SECONDS = 0.5


class Server:
    """Holds each call open until `answer`."""

    def __init__(self, port: int | None, listen: str | None) -> None:
        """Take `port`, or a free one."""
        hosts = listening_hosts(listen)
        self.port = _find_port(hosts, port)
        self.has_call = False
        self.has_lost_a_call = False
        self._was_delivered = self._closing = False
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._taken: SimpleQueue[None] = SimpleQueue()
        self._worker = _Worker(self._after_call)
        options = (
            ("grpc.so_reuseport", 0),  # or two trainers would share a port, and a game's calls
            ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
            # Unity compresses nothing, and a compressed message could grow past the limit.
            (
                "grpc.compression_enabled_algorithms_bitset",
                1 << grpc.Compression.NoCompression.value,
            ),
        )
        self._server = grpc.server(cast(Any, self._worker), options=options)
        try:
            for host in hosts:
                self._server.add_insecure_port(
                    f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
                )
        except RuntimeError as error:  # taken in the instant since it was found free
            raise GameError(f"Port {self.port} is in use. Try again.") from error

    def start(self, deliver: Callable[[bytes], None]) -> None:
        """Hand each request to `deliver`, on another thread."""

        def exchange(request: bytes, _context: object) -> bytes:
            if self._closing:
                return CLOSING
            self.has_call = self._was_delivered = True
            deliver(request)
            reply = self._replies.get()
            self._taken.put(None)
            return reply

        methods: dict[str, Any] = {schema.METHOD: grpc.unary_unary_rpc_method_handler(exchange)}
        handler = grpc.method_handlers_generic_handler(schema.SERVICE, methods)
        self._server.add_generic_rpc_handlers([handler])
        self._server.start()
        self._worker.thread.start()

    def answer(self, reply: bytes) -> None:
        self.has_call = False
        self._replies.put(reply)
        # The worker needs the GIL to send the reply. Returning now would keep the game waiting
        # until our caller next blocks, rather than simulating while our caller works.
        self._taken.get()

    def dismiss(self) -> None:
        """Tell the game to quit, in answer to the open call or to its next."""
        self._closing = True
        self._replies.put(CLOSING)

    def close(self) -> None:
        self.dismiss()
        self._server.stop(_FLUSH_SECONDS).wait()
        self._worker.shutdown()

    def _after_call(self) -> None:
        """gRPC refuses an oversized message without telling us, so its absence is the only sign."""
        if not (self._was_delivered or self._closing or self.has_lost_a_call):
            self.has_lost_a_call = True
            logger.warning(
                "A message to port %d was lost. Unless the game ended while sending it, it was "
                "above the limit of %s: use fewer agents in each player, or smaller observations.",
                *(self.port, in_units(limits.MESSAGE_BYTES)),
            )
        self._was_delivered = False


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


def listening_hosts(listen: str | None) -> list[str]:
    """Loopback is always covered, because a game on this machine dials `localhost`."""
    address = (listen or "").strip("[]")
    if address in ("0.0.0.0", "::"):
        return [address]
    hosts = ["127.0.0.1", "::1"] if _has_ipv6() else ["127.0.0.1"]
    return hosts if address in ("", "localhost", *hosts) else [*hosts, address]


def _has_ipv6() -> bool:
    try:
        _probe("::1", 0)
    except OSError:
        return False
    return True


def _find_port(hosts: list[str], wanted: int | None) -> int:
    """A port that is free on every host. gRPC would not say why binding failed."""
    for _ in range(_FREE_PORT_ATTEMPTS if wanted is None else 1):
        port = wanted or 0
        try:
            for host in hosts:
                port = _probe(host, port)
        except (OSError, OverflowError, UnicodeError) as error:
            failure = f"Cannot listen on port {port} of {host}: {error}."
        else:
            return port
    raise GameError(
        f"{failure} If the port is in use, stop the other trainer, or leave out --base-port so "
        "that builds get free ports. --listen must be an address of this machine."
    )


def _probe(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        return int(listener.getsockname()[1])
