"""One player that advances a call at a time, for programs that want every record as it was sent.

Training's `UnityEnvironment` skips empty calls, joins teams and restarts players. This does not.
"""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from subprocess import Popen
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tiltyard.envs.unity.brains import Brains
from tiltyard.envs.unity.codec import ActionEncoder
from tiltyard.envs.unity.connection.connection import Launch, Launcher, LocalConnection
from tiltyard.envs.unity.protocol import schema, wire
from tiltyard.envs.unity.records import ImageLayout, RecordDecoder, Records, check_decoded_size
from tiltyard.envs.unity.session import PlayerQuit
from tiltyard.errors import GameError

_POLL_SECONDS = 0.1  # short, since Windows cannot interrupt a wait


class PlayerTimeout(GameError):
    """The game has not answered in time. It may yet: `receive` can be called again."""


class Report(NamedTuple):
    records: dict[str, Records]  # by brain; those with no agent are left out
    side_channel: bytes


class SinglePlayer:
    """Returns once the game has connected. Then call `reset` or `send`, and `receive`, in turn."""

    def __init__(
        self,
        launch: Launch,
        *,
        seed: int,
        num_areas: int,
        timeout: float,
        image_layout: ImageLayout,
        launcher: Launcher = LocalConnection,
    ) -> None:
        self.decoders: dict[str, RecordDecoder] = {}  # of each brain that has had an agent
        self.is_simulating = False  # whether `receive` is due
        self._encoders: dict[str, ActionEncoder] = {}
        self.timeout, self._image_layout = timeout, image_layout
        self._has_quit = False
        self._calls: SimpleQueue[bytes] = SimpleQueue()
        self._connection = launcher(launch, self._calls.put)
        with ExitStack() as on_failure:
            on_failure.callback(self._connection.close, 0.0)
            hello = self._next_call().rl_initialization_output
            self._brains, self.capabilities = Brains(hello), hello.capabilities
            self._connection.answer(wire.greeting(seed=seed, num_areas=num_areas))
            self._brains.declare(self._next_call())
            on_failure.pop_all()

    def reset(self, side_channel: bytes) -> None:
        self._answer(wire.RESET, side_channel)

    def send(
        self, actions: Mapping[str, tuple[NDArray[Any], NDArray[Any]]], side_channel: bytes
    ) -> None:
        """`actions` are each brain's continuous and discrete ones, with a row for each decision."""
        lists = [self._encoders[key].encode(*each) for key, each in actions.items() if len(each[0])]
        self._answer(b"".join(lists), side_channel)

    def receive(self) -> Report:
        output = self._next_call()
        self._brains.declare(output)
        records, size = {}, 0
        for key, data in self._brains.agent_lists(output.rl_output):
            decoder = self.decoders.get(key) or self._add_brain(key, data)
            records[key] = decoder.decode(data)
            size += len(records[key].reward) * decoder.row_bytes
            check_decoded_size(size)
        return Report(records, output.rl_output.side_channel)

    @property
    def process(self) -> "Popen[bytes] | None":
        """The build's, if it runs on this machine."""
        return getattr(getattr(self._connection, "_process", None), "_process", None)

    def ask_to_quit(self) -> None:
        self._connection.ask_to_quit()

    def close(self, grace: float | None = None) -> None:
        """A game that is listening gets the whole time-out to quit, since it may be saving."""
        if grace is None:
            grace = 1.0 if self.is_simulating else self.timeout
        try:
            self.ask_to_quit()
        finally:
            self._connection.close(grace)

    def _answer(self, rl_input: bytes, side_channel: bytes) -> None:
        self.is_simulating = True
        self._connection.answer(wire.reply(rl_input, side_channel))

    def _next_call(self) -> Any:
        if not self._has_quit:
            message = wire.parse_request(self._wait())
            self._has_quit = message.header.status == schema.STATUS_CLOSING
        self.is_simulating = False
        if self._has_quit:
            self._connection.ask_to_quit()
            raise PlayerQuit
        return message.unity_output

    def _wait(self) -> bytes:
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return self._calls.get(timeout=_POLL_SECONDS)
            except Empty:
                pass
            if player_exit := self._connection.poll_exit():
                raise GameError(f"The game {player_exit.event}.{self._connection.log_tail()}")
            if time.monotonic() > deadline:
                raise PlayerTimeout(f"The game did not answer within {self.timeout:g} seconds.")

    def _add_brain(self, key: str, example: bytes) -> RecordDecoder:
        brains, actions = self._brains, self._brains.actions[key]
        self._encoders[key] = ActionEncoder(
            key, actions, deprecated_field=brains.reads_deprecated_actions, any_integer=True
        )
        self.decoders[key] = RecordDecoder(
            example, actions, brains.package, self._image_layout, float_pixels=True
        )
        return self.decoders[key]
