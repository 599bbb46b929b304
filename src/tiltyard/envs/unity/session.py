"""The conversation with one player, from its handshake to its last step."""

import logging
import time
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.environment import Steps
from tiltyard.envs.unity.brains import Brains
from tiltyard.envs.unity.codec import ActionEncoder, TeamCodec
from tiltyard.envs.unity.connection.connection import Connection
from tiltyard.envs.unity.protocol import schema, wire
from tiltyard.envs.unity.records import RecordDecoder, check_decoded_size

logger = logging.getLogger(__name__)

_OLDEST_PACKAGE_FOR_MODELS = (2, 0, 0)


class Phase(Enum):
    """What the trainer is waiting for from a player. The values appear in error messages."""

    LAUNCH = "launch"
    CONNECTION = "connection"
    FIRST_DECISION = "the first decision"
    STEP = "a step"


class PlayerQuit(Exception):
    """The game is quitting."""


@dataclass(slots=True)
class Request:
    """The decoded contents of one call from a player."""

    steps: list[tuple[TeamCodec, Steps]] = field(default_factory=list)
    new_codecs: list[TeamCodec] = field(default_factory=list)
    side_channel: bytes = b""


class Session:
    """Reads one player's calls. It answers handshakes and empty calls; others need `answer`."""

    def __init__(
        self, index: int, connection: Connection, settings: EnvSettings, seed: int
    ) -> None:
        self.index = index
        self.connection = connection
        self.phase = Phase.LAUNCH
        self.outbox = b""  # side-channel frames for the next reply
        self.package_version: str | None = None
        self._settings = settings
        self._seed = seed
        self._silent_since = time.monotonic()
        self._reset_due = self._takes_analytics = False
        self._early_analytics = b""
        self._brains: Brains  # from the handshake on
        self._codecs: dict[str, TeamCodec] = {}

    def is_overdue(self) -> bool:
        silence = time.monotonic() - max(self._silent_since, self.connection.launched_at)
        return not self.connection.has_call and silence > self._settings.timeout_wait

    def read(self, data: bytes) -> Request:
        """Decode a call. If the result has steps, the player is waiting for `answer`."""
        message = wire.parse_request(data)
        if message.header.status == schema.STATUS_CLOSING:
            raise PlayerQuit
        output = message.unity_output
        if self.phase is Phase.LAUNCH:
            self._greet(output.rl_initialization_output)
            return Request()
        self._brains.declare(output)
        if self.phase is Phase.CONNECTION:
            self.phase = Phase.FIRST_DECISION
            self.answer(wire.RESET)
            return Request()

        request = self._decode(output.rl_output)
        if request.steps:
            self.phase = Phase.STEP
        if self._reset_due:
            self._reset_due = False
            request.steps.clear()
            self.answer(wire.RESET)
        elif not request.steps:
            silent_since = self._silent_since
            self.answer(b"")
            self._silent_since = silent_since  # only agents count as progress
        return request

    def answer(self, rl_input: bytes) -> None:
        outbox, self.outbox = self.outbox, b""
        self._silent_since = time.monotonic()
        self.connection.answer(wire.reply(rl_input, outbox))

    def reset_at_next_call(self) -> None:
        """A game still in its handshake needs no reset, since it starts with one."""
        self._reset_due = self.phase in (Phase.FIRST_DECISION, Phase.STEP)

    def offer_analytics(self, frames: bytes) -> None:
        """Queue analytics messages, but only if the player's handshake says it accepts them."""
        if self.phase is Phase.LAUNCH:
            self._early_analytics += frames
        elif self._takes_analytics:
            self.outbox += frames

    def _decode(self, rl_output: Any) -> Request:
        request = Request(side_channel=rl_output.side_channel)
        size = 0
        for key, records in self._brains.agent_lists(rl_output):
            codec = self._codecs.get(key)
            if codec is None:
                codec = self._add_codec(key, records)
                request.new_codecs.append(codec)
            steps = codec.read(records)
            size += len(steps.reward) * codec.decoder.row_bytes
            if request.steps:  # each decoder has checked its own list
                check_decoded_size(size)
            request.steps.append((codec, steps))
        return request

    def _greet(self, hello: Any) -> None:
        self._brains = Brains(hello)
        if any(self._brains.package):  # it is stored with the run, and a game may send any text
            self.package_version = hello.package_version[:40]
        if self._brains.package < _OLDEST_PACKAGE_FOR_MODELS and self.index == 0:
            logger.warning(
                "The game uses com.unity.ml-agents %s. It will train, but loading the exported "
                "model needs 2.0.0 or later: upgrade the package in Unity's Package Manager.",
                hello.package_version,
            )
        self.phase = Phase.CONNECTION
        self._silent_since = time.monotonic()
        self._takes_analytics = hello.capabilities.training_analytics
        self.offer_analytics(self._early_analytics)
        seed, areas = self._seed % 2**31, self._settings.num_areas
        self.connection.answer(wire.greeting(seed=seed, num_areas=areas))

    def _add_codec(self, key: str, records: bytes) -> TeamCodec:
        brains, actions = self._brains, self._brains.actions[key]
        decoder = RecordDecoder(records, actions, brains.package, self._settings.image_layout)
        encoder = ActionEncoder(key, actions, deprecated_field=brains.reads_deprecated_actions)
        self._codecs[key] = TeamCodec(key, self.index, decoder, encoder)
        return self._codecs[key]
