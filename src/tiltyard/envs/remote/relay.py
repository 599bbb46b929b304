"""A node's side of a player: the build, and the server that it calls over loopback."""

import time
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import NamedTuple

from tiltyard.cluster import PIECE_BYTES
from tiltyard.envs.remote.builds import require_build
from tiltyard.envs.unity.connection.connection import Launch, LocalConnection, PlayerExit
from tiltyard.system.scratch import Scratch

_POLL_SECONDS = 0.1
_LOG_SECONDS = 1.0


class Log(NamedTuple):
    piece: bytes  # the next bytes of the log file
    tail: str  # as `Connection.log_tail` gives it


class RelayUpdate(NamedTuple):
    request: bytes | None
    player_exit: PlayerExit | None
    log: Log | None


class Relay:
    """Runs one player on a node, and passes its calls and its log to the trainer."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._log, self._log_sent, self._next_log = self._scratch.path / "Player.log", 0, 0.0
        self._requests: SimpleQueue[bytes] = SimpleQueue()

    def start(self, launch: Launch) -> None:
        try:
            require_build(str(launch.build))
            self._connection = LocalConnection(
                replace(launch, listen=None, log=self._log), self._requests.put
            )
        except BaseException:
            self._scratch.remove()
            raise

    def exchange(self, reply: bytes | None) -> RelayUpdate:
        """Answer the open call, if there is one, and wait a little for the next."""
        if reply is not None:
            self._connection.answer(reply)
        request = player_exit = log = None
        try:
            request = self._requests.get(timeout=_POLL_SECONDS)
        except Empty:
            player_exit = self._connection.poll_exit()
        if time.monotonic() >= self._next_log:
            log, self._next_log = self.read_log(), time.monotonic() + _LOG_SECONDS
        return RelayUpdate(request, player_exit, log)

    def read_log(self) -> Log:
        piece = b""
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(self._log_sent)
            piece = file.read(PIECE_BYTES)
        self._log_sent += len(piece)
        return Log(piece, self._connection.log_tail().replace(str(self._log), "its log"))

    def ask_to_quit(self) -> None:
        self._connection.ask_to_quit()

    def stop(self, grace: float) -> None:
        self._connection.close(grace)

    def close(self) -> None:
        self._scratch.remove()
