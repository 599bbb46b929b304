"""Objects that live on the nodes of a Ray cluster. No other module imports Ray."""

import logging
import math
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import grpc

from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError, RunError, TiltyardError
from tiltyard.version import __version__

try:
    import ray
    from ray._private import ray_constants
except ImportError as error:
    raise ConfigError(
        '--ray needs Ray, which is an extra. In Tiltyard\'s folder, run: pip install ".[ray]"'
    ) from error

logger = logging.getLogger(__name__)

PIECE_BYTES = 8 * 2**20  # the most of a file that one call carries

_CONNECT_SECONDS = 5
_PLACEMENT_ATTEMPTS = 3
_POLL_SECONDS = 0.5
_NOTICE_SECONDS = 20  # longer than an actor takes to start where there is room for it
_NODE_START_SECONDS = 900  # for a cloud to provide a machine, and install its software
_NODE_GROUP = "ray.io/node-group"  # the label of nodes that `ray up` or KubeRay has started


class Lost(Exception):
    """An actor has died, alone or with its node."""


class RemoteObject:
    """The driver's handle on one remote object. Calls to it are carried out in order."""

    def __init__(self, handle: Any, node: str) -> None:
        self._handle = handle
        self.node = node  # its machine's name

    def call(self, method: str, *arguments: Any) -> Any:
        return self.send(method, *arguments)()

    def send(self, method: str, *arguments: Any) -> Callable[[], Any]:
        """Start a call, and return a function that waits for its result."""
        _require_connection()
        future = self._handle.call.remote(method, *arguments)
        return lambda: _result(future, self.node)

    def kill(self) -> None:
        if ray.is_initialized():
            ray.kill(self._handle)


class _Host:
    """The Ray actor. Its version is checked before it is asked to build the real object."""

    def greet(self) -> tuple[str, str]:
        return socket.gethostname(), __version__

    def build(self, kind: Callable[[], object]) -> None:
        self._object = kind()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._object, method)(*arguments)


class Cluster:
    """A connection to Ray, which places remote objects. They end with this process."""

    def __init__(self, settings: Settings) -> None:
        wanted = settings.experiment_settings
        self._needs = wanted.ray_cpus, wanted.ray_gpus
        self.request = f"--ray-cpus {wanted.ray_cpus:g} and --ray-gpus {wanted.ray_gpus:g}"
        if any(need and need < 0.001 for need in self._needs) or (
            wanted.ray_gpus > 1 and wanted.ray_gpus % 1
        ):
            raise ConfigError(
                f"Ray cannot give {self.request}. Ask for at least 0.001, and for whole GPUs "
                "above 1."
            )
        self._hosts = ray.remote(
            num_cpus=wanted.ray_cpus, num_gpus=wanted.ray_gpus, scheduling_strategy="SPREAD"
        )(_Host)
        self._notices: set[str] = set()
        self._owns_connection = not ray.is_initialized()  # the user's program may have connected
        if self._owns_connection:
            _connect(str(wanted.ray), settings.where("experiment_settings", "ray"), settings.debug)
        self._timeout = settings.env_settings.timeout_wait
        if any(_NODE_GROUP in node["Labels"] for node in _nodes()):
            self._timeout = max(self._timeout, _NODE_START_SECONDS)

    def room(self) -> int:
        """How many actors fit on the living nodes, if nobody else uses them."""
        return sum(room_on(node["Resources"], *self._needs) for node in _nodes())

    def place(self, kind: Callable[[], object], cancelled: threading.Event) -> RemoteObject:
        """Wait for room on a node, and make a `kind()` there. Raise `Lost` if cancelled.

        An actor that waits is what makes an autoscaler add a node.
        """
        # Ray goes on choosing a node that has died until it notices, which takes seconds.
        for _ in range(_PLACEMENT_ATTEMPTS - 1):
            try:
                return self._place_once(kind, cancelled)
            except Lost:
                if cancelled.is_set():
                    raise
        return self._place_once(kind, cancelled)

    def close(self) -> None:
        if self._owns_connection:
            self._owns_connection = False
            ray.shutdown()

    def _place_once(self, kind: Callable[[], object], cancelled: threading.Event) -> RemoteObject:
        _require_connection()
        handle: Any = self._hosts.remote()
        try:
            greeting = handle.greet.remote()
            self._wait(greeting, cancelled)
            node, version = _result(greeting, "a node")
            if version != __version__:
                raise RunError(
                    f"The Ray node {node} has Tiltyard {version}, and this machine has "
                    f"{__version__}. Install the same version on every node."
                )
            _result(handle.build.remote(kind), node)
        except BaseException:
            RemoteObject(handle, "").kill()
            raise
        return RemoteObject(handle, node)

    def _wait(self, greeting: Any, cancelled: threading.Event) -> None:
        started = had_room = time.monotonic()
        while not ray.wait([greeting], timeout=_POLL_SECONDS)[0]:
            now = time.monotonic()
            if cancelled.is_set():
                raise Lost("Ray had yet to find room for it.")
            if self.room():
                had_room = now
                if now - started > _NOTICE_SECONDS:
                    notice = "Some work is waiting for the Ray cluster to have room for it."
                    self._notify(logging.INFO, notice)
            elif now - had_room < self._timeout:
                self._notify(
                    logging.WARNING,
                    f"No Ray node has room for {self.request}. Waiting up to {self._timeout} s for "
                    f"one to join. If none will, ask for less. The nodes have: {_sizes()}.",
                )
            else:
                raise RunError(
                    f"The Ray cluster has had no node with {self.request} for {self._timeout} s "
                    "(--timeout-wait). Any checkpoints that arrived are kept. Add a node or ask "
                    "for less."
                )

    def _notify(self, level: int, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            logger.log(level, "%s", notice)


def room_on(node: Mapping[str, float], cpus: float, gpus: float) -> int:
    """How many actors fit on a node with these resources. A fraction cannot span two GPUs."""

    def times(have: float, need: float) -> int:
        return math.floor(have / need + 1e-6)

    by_cpus, whole_gpus = times(node.get("CPU", 0), cpus), int(node.get("GPU", 0))
    if not gpus:
        return by_cpus
    return min(by_cpus, whole_gpus * times(1, gpus) if gpus < 1 else times(whole_gpus, gpus))


def _require_connection() -> None:
    """Raise `Lost` after a shutdown. A late call would make Ray start a cluster of its own."""
    if not ray.is_initialized():
        raise Lost("The connection to Ray was closed.")


def _nodes() -> list[dict[str, Any]]:
    nodes: Callable[[], list[dict[str, Any]]] = ray.nodes
    return [node for node in nodes() if node["Alive"]]


def _sizes() -> str:
    sizes = {(x["Resources"].get("CPU", 0), x["Resources"].get("GPU", 0)) for x in _nodes()}
    return "; ".join(f"{cpus:g} CPUs and {gpus:g} GPUs" for cpus, gpus in sorted(sizes))


def _result(future: Any, node: str) -> Any:
    _require_connection()
    try:
        return ray.get(future)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, TiltyardError):
            raise type(cause)(f"On the Ray node {node}: {cause}") from None
        if getattr(error, "actor_init_failed", False):
            raise RunError(
                f"A Ray node cannot load Tiltyard: {str(error).strip().splitlines()[-1]}. Install "
                f"Tiltyard {__version__} for the Python that runs Ray, on every node."
            ) from error
        if isinstance(error, ray.exceptions.RayTaskError):  # such as a full disk
            raise RunError(f"On the Ray node {node}: {type(cause).__name__}: {cause}") from error
        raise Lost(f"Its Ray actor on {node} was lost.") from error


def _connect(address: str, where: str, debug: bool) -> None:
    # Ray replaces this handler with one that exits without saving.
    on_sigterm = signal.getsignal(signal.SIGTERM)
    # Under `uv run`, Ray would upload the working folder, with its results, builds and secrets. It
    # reads the variable of this name at its import, which the user's program may have done.
    follows_uv = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    try:
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV &= "RAY_ENABLE_UV_RUN_RUNTIME_ENV" in os.environ
        if address != "auto":
            _check_address(address, where)
        level = logging.INFO if debug else logging.ERROR
        ray.init(address, logging_level=level, log_to_driver=debug)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise ConfigError(
            f"{where}: cannot join a Ray cluster at {address}: {str(error).rstrip('.')}. Start one "
            "with `ray start --head`, and make this machine one of its nodes with `ray start "
            "--address`."
        ) from error
    finally:
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = follows_uv
        with suppress(ValueError, TypeError):  # not the main thread, or not Python's handler
            signal.signal(signal.SIGTERM, on_sigterm)


def _check_address(address: str, where: str) -> None:
    """Fail fast on a wrong address, which Ray would keep trying for many minutes."""
    parts = urlsplit(f"//{address}")
    if "/" in address or not (parts.hostname and address.rpartition(":")[2].isdecimal()):
        raise ConfigError(
            f"{where}: {address!r} is not a Ray cluster's address. Give the HOST:PORT that "
            "`ray start --head` printed, or auto."
        )
    socket.create_connection((parts.hostname, parts.port or 0), _CONNECT_SECONDS).close()
    if os.environ.get("RAY_USE_TLS", "").lower() not in ("1", "true"):
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            try:
                grpc.channel_ready_future(channel).result(_CONNECT_SECONDS)
            except grpc.FutureTimeoutError:
                raise ConnectionError("another program has that port") from None
