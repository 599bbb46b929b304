"""The conversation with one player, from its handshake to its last step."""

import logging
import time
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.environment import Steps
from tiltyard.envs.unity.codec import ActionEncoder, TeamCodec, read_action_spec
from tiltyard.envs.unity.connection.connection import Connection
from tiltyard.envs.unity.protocol import limits, schema, wire
from tiltyard.envs.unity.records import RecordDecoder, check_decoded_size
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec

logger = logging.getLogger(__name__)

_OLDEST_PACKAGE_FOR_MODELS = (2, 0, 0)
_FIRST_VERSION_WITH_ACTION_SPEC = (1, 3, 0)


class Phase(Enum):
    """What the trainer is waiting for from a player. The values appear in error messages."""

    LAUNCH = "launch"
    CONNECTION = "connection"
    FIRST_DECISION = "the first decision"
    STEP = "a step"


class PlayerQuit(Exception):
    """The game is quitting."""


class NewHandshake(wire.ProtocolError):
    """A handshake arrived in mid-session. From an Editor, it means a crash and a restart."""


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
        self._package: wire.Version = ()
        self._version: wire.Version = ()
        self._action_specs: dict[str, ActionSpec] = {}
        self._codecs: dict[str, TeamCodec] = {}

    def is_overdue(self) -> bool:
        silence = time.monotonic() - self._silent_since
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
        if output.HasField("rl_initialization_output"):
            if output.rl_initialization_output.communication_version:
                raise NewHandshake("a second game connected to its port")
            for brain in output.rl_initialization_output.brain_parameters:
                self._action_specs[brain.brain_name] = read_action_spec(brain)
                if len(self._action_specs) > limits.BEHAVIORS:
                    raise wire.ProtocolError(
                        f"it has over {limits.BEHAVIORS:,} behaviors and teams, which is the limit"
                    )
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
        if len(entries := rl_output.agent_infos) > limits.BEHAVIORS:
            raise wire.ProtocolError(f"it has over {limits.BEHAVIORS:,} lists of agents")
        size = 0
        for entry in entries:
            if records := entry.value:
                codec = self._codecs.get(entry.key)
                if codec is None:
                    codec = self._add_codec(entry.key, records)
                    request.new_codecs.append(codec)
                steps = codec.read(records)
                size += len(steps.reward) * codec.decoder.row_bytes
                if request.steps:  # each decoder has checked its own list
                    check_decoded_size(size)
                request.steps.append((codec, steps))
        if len(request.steps) > 1 and len(dict(request.steps)) < len(request.steps):
            raise wire.ProtocolError("it lists one behavior twice")
        return request

    def _greet(self, hello: Any) -> None:
        if not hello.communication_version:
            raise wire.ProtocolError("its first message is not a handshake")
        self._version = wire.parse_version(hello.communication_version)
        self._package = wire.parse_version(hello.package_version)
        if any(self._package):  # it is stored with the run, and a game may send any text
            self.package_version = hello.package_version[:40]
        if self._version[0] != wire.parse_version(schema.COMMUNICATION_VERSION)[0]:
            raise GameError(
                f"The game speaks version {hello.communication_version:.40} of the ML-Agents "
                f"protocol and Tiltyard speaks {schema.COMMUNICATION_VERSION}. Build the game "
                "with com.unity.ml-agents 2.0 to 4.x."
            )
        logger.info(
            "Connected to Unity environment with package version %s and communication version %s",
            hello.package_version,
            hello.communication_version,
        )
        if self._package < _OLDEST_PACKAGE_FOR_MODELS and self.index == 0:
            logger.warning(
                "The game uses com.unity.ml-agents %s. It will train, but loading the exported "
                "model needs 2.0.0 or later: upgrade the package in Unity's Package Manager.",
                hello.package_version,
            )
        self.phase = Phase.CONNECTION
        self._silent_since = time.monotonic()
        self._takes_analytics = hello.capabilities.training_analytics
        self.offer_analytics(self._early_analytics)
        self.connection.answer(wire.greeting(seed=self._seed, num_areas=self._settings.num_areas))

    def _add_codec(self, key: str, records: bytes) -> TeamCodec:
        actions = self._action_specs.get(key)
        if actions is None:
            raise wire.ProtocolError(f"{key:.200} has agents but no brain parameters")
        decoder = RecordDecoder(records, actions, self._package, self._settings.image_layout)
        is_old = self._version < _FIRST_VERSION_WITH_ACTION_SPEC
        encoder = ActionEncoder(key, actions, deprecated_field=is_old)
        self._codecs[key] = TeamCodec(key, self.index, decoder, encoder)
        return self._codecs[key]
