"""The trainer's side of players on other machines."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from tiltyard.cluster import Cluster, Lost, RemoteObject
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.remote.builds import on_any_node
from tiltyard.envs.remote.relay import Log, Relay, RelayUpdate
from tiltyard.envs.unity.connection.connection import Launch, PlayerExit
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.envs.unity.side_channels import SideChannel

logger = logging.getLogger(__name__)

_CLOSE_SECONDS = 5.0  # for a relay to stop its player and send the rest of its log


class RemoteEnvironment(UnityEnvironment):
    """Only the players are on the cluster. The trainer and its results stay here."""

    def __init__(
        self, settings: Settings, log_folder: Path | None, side_channels: Sequence[SideChannel]
    ) -> None:
        env = settings.env_settings
        self._cluster = Cluster(settings)
        if 0 < (room := self._cluster.room()) < env.num_envs:
            logger.warning(
                "With %s, the Ray cluster has room for %d of the %d players. The others start if "
                "it grows.",
                *(self._cluster.request, room, env.num_envs),
            )
        super().__init__(
            env,
            settings.engine_settings,
            seed=env.seed,
            log_folder=log_folder,
            side_channels=side_channels,
            debug=settings.debug,
            launcher=partial(RemoteConnection, self._cluster),
        )

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._cluster.close()


class RemoteConnection:
    """A `Connection` to a player on a node. A background thread waits on its `Relay`."""

    def __init__(self, cluster: Cluster, launch: Launch, deliver: Callable[[bytes], None]) -> None:
        self.has_call, self.launched_at = False, math.inf
        self._log, self._tail = launch.log, ""
        self._relay: RemoteObject | None = None
        self._exit: PlayerExit | Exception | None = None
        self._exchanges: SimpleQueue[Callable[[], RelayUpdate] | None] = SimpleQueue()
        self._is_closing, self._grace = threading.Event(), 0.0
        if self._log:
            with suppress(OSError):  # keep the old log, which may explain a crash
                self._log.replace(self._log.with_stem(f"{self._log.stem}-prev"))
        launch = replace(launch, build=on_any_node(str(launch.build)), log=None)
        self._thread = threading.Thread(
            target=self._run, args=(cluster, launch, deliver), name="ray-player", daemon=True
        )
        self._thread.start()

    def answer(self, reply: bytes) -> None:
        assert self._relay
        self.has_call = False
        # Sent from this thread, since the other might get no turn until the trainer next waits.
        self._exchanges.put(self._relay.send("exchange", reply))

    def poll_exit(self) -> PlayerExit | None:
        if isinstance(self._exit, Exception):  # what a launch on this machine would have raised
            raise self._exit
        return self._exit

    def ask_to_quit(self) -> None:
        if self._relay:
            self._relay.send("ask_to_quit")

    def close(self, grace: float) -> None:
        self._grace = grace
        self._is_closing.set()
        self._exchanges.put(None)
        self._thread.join(grace + _CLOSE_SECONDS)
        if self._relay:  # its node may be silent, and not yet known to be lost
            self._relay.kill()

    def log_tail(self) -> str:
        return self._tail

    def _run(self, cluster: Cluster, launch: Launch, deliver: Callable[[bytes], None]) -> None:
        try:
            relay = cluster.place(Relay, self._is_closing)
            self.launched_at = time.monotonic()
            try:
                relay.call("start", launch)
                self._relay = relay
                self._forward_calls(relay, deliver)
                self._is_closing.wait()
                relay.call("stop", self._grace)
                while self._save_log(relay.call("read_log")):
                    pass
                relay.call("close")
            finally:
                relay.kill()
        except Lost:
            node = f" on {self._relay.node}" if self._relay else ""
            self._exit = PlayerExit(f"was lost with its Ray actor{node}", cleanly=False)
        except Exception as error:
            self._exit = error

    def _forward_calls(self, relay: RemoteObject, deliver: Callable[[bytes], None]) -> None:
        exchange: Callable[[], RelayUpdate] | None = relay.send("exchange", None)
        while exchange:
            request, self._exit, log = exchange()
            if log:
                self._save_log(log)
            if self._exit or self._is_closing.is_set():
                return
            if request is None:
                exchange = relay.send("exchange", None)
            else:
                self.has_call = True
                deliver(request)
                exchange = self._exchanges.get()

    def _save_log(self, log: Log) -> bool:
        """Append a piece to the local copy of the log, and return whether there may be more."""
        self._tail = log.tail
        if self._log and log.piece:
            with suppress(OSError):  # no reason to stop training
                self._log.parent.mkdir(parents=True, exist_ok=True)
                with self._log.open("ab") as file:
                    file.write(log.piece)
        return bool(log.piece)
