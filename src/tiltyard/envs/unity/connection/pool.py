"""Starting the players, restarting those that fail, and stopping them."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from queue import Empty, SimpleQueue

from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.restarts import Restarts
from tiltyard.envs.unity.connection.connection import Connection, Launch, Launcher, PlayerExit
from tiltyard.envs.unity.session import Phase, Session
from tiltyard.errors import GameError

# Waits are short, so that players can be checked and because Windows cannot interrupt one.
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 3.0  # how long a quitting game has before it is killed
_ADVICE = {
    Phase.LAUNCH: (
        "Check that the build runs by itself and that its first scene has an agent whose Behavior "
        "Type is Default. Without a display, add --no-graphics. If it is slow to start, raise "
        "--timeout-wait."
    ),
    Phase.CONNECTION: "Check that the game uses com.unity.ml-agents 2.0 or later, unmodified.",
    Phase.FIRST_DECISION: (
        "It connected, but no agent got as far as a decision. Give each agent a Decision "
        "Requester, or call RequestDecision, and set its Behavior Type to Default."
    ),
    Phase.STEP: (
        "Look for an exception in the game's log. If steps are just slow, raise --timeout-wait. "
        "--max-lifetime-restarts and --restarts-rate-limit-n allow more restarts."
    ),
}


class PlayerPool:
    def __init__(
        self,
        settings: EnvSettings,
        launcher: Launcher,
        open_session: Callable[[int, Connection], Session],
    ) -> None:
        self.sessions: dict[int, Session] = {}  # by player index
        self.is_editor = settings.env_path is None
        self._settings, self._launcher, self._open_session = settings, launcher, open_session
        self._launches: dict[int, Launch] = {}
        self._restarts = Restarts(settings)
        self._calls: SimpleQueue[tuple[Launch, bytes]] = SimpleQueue()
        self._lost: list[int] = []
        self._next_check = 0.0

    def start(self, launch: Launch) -> None:
        # Each start gets its own copy, so that late calls from a replaced player are recognised.
        launch = self._launches[launch.index] = replace(launch)
        connection = self._launcher(launch, lambda request: self._calls.put((launch, request)))
        self.sessions[launch.index] = self._open_session(launch.index, connection)

    def calls(self) -> Iterator[tuple[Session, bytes]]:
        """Yield the calls that have arrived, after a short wait for the first."""
        try:
            calls = [self._calls.get(timeout=_POLL_SECONDS)]
        except Empty:
            return
        while not self._calls.empty():
            calls.append(self._calls.get())
        for launch, request in calls:
            if launch is self._launches[launch.index] and launch.index in self.sessions:
                yield self.sessions[launch.index], request

    def failures(self, waiting: Container[int]) -> list[tuple[Session, PlayerExit]]:
        """Find the players that have exited or timed out. The Editor never times out."""
        if self.is_editor or time.monotonic() < self._next_check:
            return []
        self._next_check = time.monotonic() + _POLL_SECONDS
        failed = []
        for index, session in self.sessions.items():
            if index not in waiting and (player_exit := session.connection.poll_exit()):
                cleanly = player_exit.cleanly and session.phase is Phase.STEP
                failed.append((session, PlayerExit(player_exit.event, cleanly)))
            elif session.is_overdue():
                event = f"timed out after {self._settings.timeout_wait:g} s"
                failed.append((session, PlayerExit(event, False)))
        return failed

    def restart(self, session: Session, player_exit: PlayerExit, *, has_worked: bool) -> None:
        """Replace a player that is lost, or else end the run."""
        index, (event, cleanly) = session.index, player_exit
        if self.is_editor:
            if cleanly:
                raise GameClosed("Play mode was stopped in the Editor.")
            raise GameError(f"The Editor {event}. Look for an exception in its Console.")
        self._stop([index], gracefully=cleanly)
        summary = f"Player {index} failed at {session.phase.value}: it {event}."
        if cleanly:
            summary = f"Player {index} {event}."
        if self._restarts.allow(index, summary, has_worked=has_worked):
            self._lost.append(index)
            self.start(self._launches[index])
        elif cleanly:
            raise GameClosed(summary)
        else:
            raise GameError(f"{summary} {_ADVICE[session.phase]}{session.connection.log_tail()}")

    def renew(self, session: Session) -> Session:
        """Open a new session on the same connection, for a player that restarted by itself."""
        self._lost.append(session.index)
        self.sessions[session.index] = self._open_session(session.index, session.connection)
        return self.sessions[session.index]

    def take_lost(self) -> list[int]:
        """Return the players that have restarted since the last call."""
        lost, self._lost = self._lost, []
        return lost

    def stop_from(self, first: int) -> None:
        self._stop([index for index in self.sessions if index >= first], gracefully=True)

    def _stop(self, indices: Sequence[int], *, gracefully: bool) -> None:
        deadline = time.monotonic() + _EXIT_SECONDS

        def close(session: Session) -> None:
            # Unity obeys a request to quit only once the handshake is over.
            obeys = gracefully and session.phase in (Phase.FIRST_DECISION, Phase.STEP)
            session.connection.close(max(0.0, deadline - time.monotonic()) if obeys else 0.0)

        with ExitStack() as cleanup:  # runs every step, even after a second Ctrl-C
            for index in indices:
                session = self.sessions.pop(index)
                cleanup.callback(close, session)
                session.connection.ask_to_quit()
