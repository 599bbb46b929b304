"""Collectors on the nodes of a Ray cluster. Only batches of steps and weights cross the network."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from tiltyard.cluster import Cluster, Lost
from tiltyard.collecting.orders import Order, Share
from tiltyard.collecting.server import Reply, Server
from tiltyard.config.game_names import is_unity
from tiltyard.envs.remote.builds import on_any_node, require_build
from tiltyard.envs.workers.process import WorkerLost
from tiltyard.system.scratch import Scratch

_CLOSE_SECONDS = 4.0


class OnNode:
    """The trainer's side. Making one waits until some node has room for it."""

    def __init__(self, cluster: Cluster, share: Share, cancelled: threading.Event) -> None:
        if is_unity(path := share.settings.env_settings.env_path):
            changes = {"env_path": on_any_node(str(path)), "listen": None}
            share = share._replace(settings=share.settings.replacing("env_settings", **changes))
        try:
            self._host = cluster.place(_Host, cancelled)
        except Lost as loss:
            raise WorkerLost("was lost with its Ray actor") from loss
        self._share: Share | None = share

    def ask(self, orders: Sequence[Order]) -> Reply:
        try:
            if share := self._share:
                self._share = None
                self._host.call("start", share)
            reply: Reply = self._host.call("exchange", orders)
        except Lost as loss:
            raise WorkerLost(f"was lost with its Ray actor on {self._host.node}") from loss
        return reply

    def close(self) -> None:
        with suppress(Lost):
            self._host.call("close")
        self.kill()

    def kill(self) -> None:
        self._host.kill()


class _Host:
    """The node's side. Ray calls it on the main thread, so the game has another."""

    _server: Server | None = None

    def start(self, share: Share) -> None:
        if is_unity(path := share.settings.env_settings.env_path):
            require_build(str(path))
        self._logs = Scratch()
        self._server = server = Server(share._replace(log_folder=self._logs.path))
        self.exchange = server.exchange
        self._thread = threading.Thread(target=server.run, name="game", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._server:
            self._server.stop()
            self._thread.join(_CLOSE_SECONDS)
            self._logs.remove()
