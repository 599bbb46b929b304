"""The gRPC server that one player calls. It passes bytes along and knows nothing of them."""

import logging
import socket
from collections.abc import Callable
from contextlib import closing
from functools import cache
from queue import SimpleQueue

import grpc

from tiltyard.console import in_units
from tiltyard.envs.unity.connection.core_transport import CoreTransport
from tiltyard.envs.unity.connection.transport import PublicTransport, Transport
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import CLOSING
from tiltyard.errors import GameError

logger = logging.getLogger(__name__)

_FREE_PORT_ATTEMPTS = 10
_TRIAL_SECONDS = 3.0


class Server:
    """Hands each request to `deliver`, on another thread, and holds the call until `answer`."""

    def __init__(
        self,
        port: int | None,
        listen: str | None,
        deliver: Callable[[bytes], None],
        transport: type[Transport],
    ) -> None:
        """Take `port`, or a free one."""
        hosts = listening_hosts(listen)
        self.port = port = _find_port(hosts, port)
        self.has_call = self.has_lost_a_call = False
        self._deliver, self._closing = deliver, False
        addresses = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host in hosts]
        try:
            self._transport = transport(addresses, self._on_call)
        except RuntimeError as error:  # taken in the instant since it was found free
            raise GameError(f"Port {port} is in use. Try again.") from error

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


@cache
def fastest_transport() -> type[Transport]:
    """A new release of grpcio may break the faster one, which must cost no more than speed."""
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
