"""Choosing the addresses and the port on which a player's server listens."""

import socket

from tiltyard.errors import GameError

_FREE_PORT_ATTEMPTS = 10


class PortUnavailable(GameError):
    pass


def listening_hosts(listen: str | None) -> list[str]:
    """The hosts to listen on. Loopback is always covered, since local games dial `localhost`."""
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


def find_port(hosts: list[str], wanted: int | None) -> int:
    """Find a port that is free on every host. gRPC would not say why binding failed."""
    for _ in range(_FREE_PORT_ATTEMPTS if wanted is None else 1):
        port = wanted or 0
        try:
            for host in hosts:
                port = _probe(host, port)
        except (OSError, OverflowError, UnicodeError) as error:
            failure = f"Cannot listen on port {port} of {host}: {error}."
        else:
            return port
    raise PortUnavailable(
        f"{failure} If the port is in use, stop the other trainer, or leave out --base-port so "
        "that builds get free ports. --listen must be an address of this machine."
    )


def _probe(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        return int(listener.getsockname()[1])
