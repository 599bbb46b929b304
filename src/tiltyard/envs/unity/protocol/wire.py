"""The outer layer of a call: opening a request, and writing a reply."""

import re
from typing import Any

from google.protobuf.message import DecodeError

from tiltyard.envs.unity.protocol import schema
from tiltyard.errors import GameError
from tiltyard.version import __version__

Version = tuple[int, ...]

# Each behavior's records stay bytes here, for its decoder to read in one go.
_Request = schema.build_messages(schema.TABLE | {"AgentInfoEntry": "1 key string, 2 value bytes"})[
    "UnityMessage"
]
_OK = schema.UnityMessage(header={"status": schema.STATUS_OK}).SerializeToString()
CLOSING: bytes = schema.UnityMessage(header={"status": schema.STATUS_CLOSING}).SerializeToString()


class ProtocolError(GameError):
    """The game sent something that cannot be understood."""


class ObservationError(ProtocolError):
    """An observation does not fit what its sensor declared."""


def parse(message_class: Any, data: bytes) -> Any:
    try:
        return message_class.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ProtocolError("it is not a valid protobuf message") from error


def parse_request(data: bytes) -> Any:
    """A `UnityMessage` in which each entry of `agent_infos` holds a serialised list."""
    request = parse(_Request, data)
    if request.header.status not in (schema.STATUS_OK, schema.STATUS_CLOSING):
        raise ProtocolError(f"its status is {request.header.status}")
    return request


def parse_version(text: str) -> Version:
    """`3.0.0-exp.1` is (3, 0, 0). Text with no version sorts before every version."""
    match = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", text)
    return tuple(map(int, match.groups())) if match else (0, 0, 0)


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field(number: int, payload: bytes) -> bytes:
    """A string, bytes, packed or message field whose number is below 16."""
    return b"%c%b%b" % (number << 3 | 2, varint(len(payload)), payload)


def greeting(*, seed: int, num_areas: int) -> bytes:
    """The reply to a game's first call."""
    settings = {
        "seed": (seed + 2**31) % 2**32 - 2**31,  # as a signed 32-bit integer
        "communication_version": schema.COMMUNICATION_VERSION,
        "package_version": __version__,
        "capabilities": schema.ALL_CAPABILITIES,
        "num_areas": num_areas,
    }
    message = schema.UnityMessage(unity_input={"rl_initialization_input": settings})
    return bytes(_OK + message.SerializeToString())


RESET: bytes = schema.MESSAGES["RLInput"](command=schema.Command.RESET).SerializeToString()


def reply(rl_input: bytes, side_channel: bytes) -> bytes:
    """Any later reply. `rl_input` is `RESET`, or the actions of any number of behaviors.

    It is written even when empty: without it Unity gives the next actions to the wrong agents.
    """
    if side_channel:
        rl_input += field(5, side_channel)
    return bytes(_OK + field(3, field(1, rl_input)))
