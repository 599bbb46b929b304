"""Messages that travel beside observations and actions, and the classes for defining your own.

The method names are those of `mlagents_envs`, so that a channel ports by changing its import.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from tiltyard.envs.unity.protocol.wire import ProtocolError


class IncomingMessage:
    """Reads values in the order the game wrote them. Past the end, each gives its default.

    A value that is cut short raises a `GameError`.
    """

    def __init__(self, buffer: bytes, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset

    def read_bool(self, default_value: bool = False) -> bool:
        return default_value if self._at_end() else self._read("<?")[0]

    def read_int32(self, default_value: int = 0) -> int:
        return default_value if self._at_end() else self._read("<i")[0]

    def read_float32(self, default_value: float = 0.0) -> float:
        return default_value if self._at_end() else self._read("<f")[0]

    def read_float32_list(self, default_value: Sequence[float] | None = None) -> list[float]:
        if self._at_end():
            return list(default_value or ())
        return list(self._read(f"<{self.read_int32()}f"))

    def read_string(self, default_value: str = "") -> str:
        if self._at_end():
            return default_value
        return str(self._read(f"<{self.read_int32()}s")[0], "utf-8", "replace")

    def get_raw_bytes(self) -> bytes:
        """The whole message, however much has been read."""
        return bytes(self.buffer)

    def _at_end(self) -> bool:
        return self.offset >= len(self.buffer)

    def _read(self, layout: str) -> tuple[Any, ...]:
        try:
            values = struct.unpack_from(layout, self.buffer, self.offset)
        except struct.error as error:
            raise ProtocolError("a side-channel message ends in the middle of a value") from error
        self.offset += struct.calcsize(layout)
        return values


class OutgoingMessage:
    """Collects values for the game to read in the same order."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def write_bool(self, value: bool) -> None:
        self.buffer += struct.pack("<?", value)

    def write_int32(self, value: int) -> None:
        self.buffer += struct.pack("<i", value)

    def write_float32(self, value: float) -> None:
        self.buffer += struct.pack("<f", value)

    def write_float32_list(self, values: Sequence[float]) -> None:
        self.buffer += struct.pack(f"<i{len(values)}f", len(values), *values)

    def write_string(self, value: str) -> None:
        """Unity reads ASCII only."""
        encoded = value.encode("utf-8")
        self.write_int32(len(encoded))
        self.buffer += encoded

    def set_raw_bytes(self, buffer: bytes | bytearray) -> None:
        """Replace everything written so far."""
        self.buffer = bytearray(buffer)


class SideChannel(ABC):
    """One end of a channel. The game registers the other end under the same id."""

    def __init__(self, channel_id: UUID) -> None:
        self._channel_id = channel_id
        self.message_queue: list[bytes] = []

    @property
    def channel_id(self) -> UUID:
        return self._channel_id

    def queue_message_to_send(self, msg: OutgoingMessage) -> None:
        """Send a message to every player, with the next reply that each gets."""
        self.message_queue.append(bytes(msg.buffer))

    @abstractmethod
    def on_message_received(self, msg: IncomingMessage) -> None:
        """Called from `receive`, once for each message from any player."""


class FloatPropertiesChannel(SideChannel):
    """Named numbers that either side may set."""

    def __init__(self, channel_id: UUID | None = None) -> None:
        super().__init__(channel_id or UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7"))
        self._float_properties: dict[str, float] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        self._float_properties[key] = msg.read_float32()

    def set_property(self, key: str, value: float) -> None:
        self._float_properties[key] = value
        message = OutgoingMessage()
        message.write_string(key)
        message.write_float32(value)
        self.queue_message_to_send(message)

    def get_property(self, key: str) -> float | None:
        return self._float_properties.get(key)

    def list_properties(self) -> list[str]:
        return list(self._float_properties)

    def get_property_dict_copy(self) -> dict[str, float]:
        return dict(self._float_properties)


class RawBytesChannel(SideChannel):
    """Bytes in both directions, with no meaning attached."""

    def __init__(self, channel_id: UUID) -> None:
        super().__init__(channel_id)
        self._received_messages: list[bytes] = []

    def on_message_received(self, msg: IncomingMessage) -> None:
        self._received_messages.append(msg.get_raw_bytes())

    def get_and_clear_received_messages(self) -> list[bytes]:
        received, self._received_messages = self._received_messages, []
        return received

    def send_raw_data(self, data: bytes | bytearray) -> None:
        message = OutgoingMessage()
        message.set_raw_bytes(data)
        self.queue_message_to_send(message)
