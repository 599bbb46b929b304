"""The trainer's connection to one player. Nothing else knows which machine the player is on."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from tiltyard.envs.unity.connection.process import GameProcess, find_executable
from tiltyard.envs.unity.connection.proxy import proxy_in_the_way
from tiltyard.envs.unity.connection.transport import Server, fastest_transport

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    """How to start one player. It is plain data, so it can be sent to another machine."""

    index: int
    build: str | None  # as the user wrote it; None waits for the Editor
    arguments: tuple[str, ...]
    port: int | None  # None takes a free one
    listen: str | None
    graphics: bool
    log: Path | None
    show_output: bool


class PlayerExit(NamedTuple):
    event: str  # completes "Player 0 ...", as in "exited with code 1"
    cleanly: bool


class Connection(Protocol):
    """Carries unparsed messages to and from one player, from its launch to its exit."""

    @property
    def has_call(self) -> bool:
        """Whether a request has been delivered and not yet answered."""

    @property
    def launched_at(self) -> float:
        """By `time.monotonic`. It is infinite while the player waits for a machine to run on."""

    def answer(self, reply: bytes) -> None:
        """Answer the open call. If the player is gone, `poll_exit` will say so: do not raise."""

    def poll_exit(self) -> PlayerExit | None:
        """How the player ended, if it has. Asked ten times a second, so it must not wait."""

    def ask_to_quit(self) -> None:
        """Tell the player to quit, in answer to the open call or to its next. Do not wait."""

    def close(self, grace: float) -> None:
        """Give the player `grace` seconds to quit, then kill it and free its port."""

    def log_tail(self) -> str:
        """The end of the player's log, to follow an error message. Asked after `close`."""


# Starts a player without waiting for it. Each request goes to the callback, from any thread.
Launcher = Callable[[Launch, Callable[[bytes], None]], Connection]


class LocalConnection(Server):
    """A server on this machine, and the build that calls it. The class is its own `Launcher`."""

    def __init__(self, launch: Launch, deliver: Callable[[bytes], None]) -> None:
        executable = None if launch.build is None else find_executable(launch.build)
        self._process: GameProcess | None = None
        self.launched_at = time.monotonic()
        super().__init__(launch.port, launch.listen, deliver, fastest_transport())
        try:
            if executable is None:
                logger.info("Listening on port %d. To start, press Play in Unity.", self.port)
                if variable := proxy_in_the_way():
                    logger.warning(
                        "%s is set, and the Editor cannot connect through a proxy. If Play does "
                        "not start training, set no_proxy=localhost and restart Unity and its Hub.",
                        variable,
                    )
            else:
                self._process = GameProcess(
                    executable,
                    launch.arguments,
                    port=self.port,
                    graphics=launch.graphics,
                    log=launch.log,
                    show_output=launch.show_output,
                )
        except BaseException:
            super().close()
            raise

    @property
    def log(self) -> Path | None:
        return self._process.log if self._process else None

    def poll_exit(self) -> PlayerExit | None:
        code = self._process.exit_code() if self._process else None
        if code is None:
            return None
        if self.has_lost_a_call:  # Unity quits with 0 when its message is refused
            return PlayerExit(f"exited with code {code} after a message that was lost", False)
        return PlayerExit(f"exited with code {code}", code == 0)

    def close(self, grace: float = 0.0) -> None:
        try:
            if self._process:
                self._process.stop(grace)
        finally:
            super().close()

    def log_tail(self) -> str:
        return self._process.log_tail() if self._process else ""
