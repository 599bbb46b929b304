"""What one player has declared: its versions, and its brains, one for each behavior and team."""

import logging
from collections.abc import Iterator
from typing import Any

from tiltyard.envs.unity.codec import read_action_spec
from tiltyard.envs.unity.protocol import limits, schema, wire
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec

logger = logging.getLogger(__name__)

_FIRST_VERSION_WITH_ACTION_SPEC = (1, 3, 0)


class NewHandshake(wire.ProtocolError):
    """A handshake arrived in mid-session. From an Editor, it means a crash and a restart."""


class Brains:
    def __init__(self, hello: Any) -> None:
        """Check the `InitializationOutput` of a player's first call."""
        if not hello.communication_version:
            raise wire.ProtocolError("its first message is not a handshake")
        version = wire.parse_version(hello.communication_version)
        if version[0] != wire.parse_version(schema.COMMUNICATION_VERSION)[0]:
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
        self.package = wire.parse_version(hello.package_version)
        self.reads_deprecated_actions = version < _FIRST_VERSION_WITH_ACTION_SPEC
        self.actions: dict[str, ActionSpec] = {}  # by key, as in `Striker?team=1`

    def declare(self, output: Any) -> None:
        """Note the brains that any later call's `Output` introduces."""
        if not output.HasField("rl_initialization_output"):
            return
        if output.rl_initialization_output.communication_version:
            raise NewHandshake("a second game connected to its port")
        for brain in output.rl_initialization_output.brain_parameters:
            self.actions[brain.brain_name] = read_action_spec(brain)
            if len(self.actions) > limits.BEHAVIORS:
                raise wire.ProtocolError(
                    f"it has over {limits.BEHAVIORS:,} behaviors and teams, which is the limit"
                )

    def agent_lists(self, rl_output: Any) -> Iterator[tuple[str, bytes]]:
        """The key and the serialised records of each brain that has agents in this call."""
        if len(entries := rl_output.agent_infos) > limits.BEHAVIORS:
            raise wire.ProtocolError(f"it has over {limits.BEHAVIORS:,} lists of agents")
        listed = set()
        for entry in entries:
            if records := entry.value:
                if (key := entry.key) not in self.actions:
                    raise wire.ProtocolError(f"{key:.200} has agents but no brain parameters")
                if key in listed:
                    raise wire.ProtocolError("it lists one behavior twice")
                listed.add(key)
                yield key, records
