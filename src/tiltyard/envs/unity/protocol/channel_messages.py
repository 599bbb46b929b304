"""How side-channel messages are framed, and the channels that every game has."""

import struct
import zlib
from collections.abc import Iterator
from uuid import UUID

from tiltyard.config.sections.parameters import (
    UNSEEDED,
    Constant,
    Gaussian,
    MultiRangeUniform,
    Sampler,
    Uniform,
)
from tiltyard.config.sections.settings import EngineSettings
from tiltyard.envs.environment import Aggregation, Stat
from tiltyard.envs.unity.protocol import limits
from tiltyard.envs.unity.protocol.wire import ProtocolError
from tiltyard.envs.unity.side_channels import IncomingMessage, OutgoingMessage

# Ids are in .NET's byte order.
ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
STATS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
ANALYTICS = UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356").bytes_le

_HEADER = struct.Struct("<16si")  # channel id, payload length
# Samplers' seeds are consecutive, so players' must lie far apart for no two to coincide.
_SEED_STRIDE = 1_000_003


def frame(channel: bytes, payload: bytes) -> bytes:
    return _HEADER.pack(channel, len(payload)) + payload


def split_frames(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each message's channel id and payload."""
    end = 0
    for _ in range(limits.SIDE_CHANNEL_MESSAGES):
        if end == len(data):
            return
        start = end + _HEADER.size
        channel, length = _HEADER.unpack_from(data, end) if start <= len(data) else (b"", -1)
        end = start + length
        if not start <= end <= len(data):
            raise ProtocolError("a side-channel message is cut short")
        yield channel, data[start:end]
    if end < len(data):
        raise ProtocolError(f"it has over {limits.SIDE_CHANNEL_MESSAGES:,} side-channel messages")


def read_stat(payload: bytes) -> Stat:
    message = IncomingMessage(payload)
    try:
        name, value = message.read_string(), message.read_float32()
        return Stat(name, value, Aggregation(message.read_int32()))
    except (ProtocolError, ValueError) as error:
        raise ProtocolError(f"a statistic is damaged ({error})") from error


def engine_frames(settings: EngineSettings) -> bytes:
    payloads = engine_payloads(
        *(settings.width, settings.height, settings.quality_level, settings.time_scale),
        *(settings.target_frame_rate, settings.capture_frame_rate),
    )
    return b"".join(frame(ENGINE, payload) for payload in payloads)


def engine_payloads(
    width: int | None,
    height: int | None,
    quality_level: int | None,
    time_scale: float | None,
    target_frame_rate: int | None,
    capture_frame_rate: int | None,
) -> list[bytes]:
    """A message for each setting that is not None."""
    settings = (  # in the order of the numbers by which Unity knows them
        ("ii", width, height),
        ("i", quality_level),
        ("f", time_scale),
        ("i", target_frame_rate),
        ("i", capture_frame_rate),
    )
    return [
        struct.pack(f"<i{layout}", number, *values)
        for number, (layout, *values) in enumerate(settings)
        if None not in values
    ]


def parameter_frame(name: str, sampler: Sampler, *, run_seed: int, player: int) -> bytes:
    """One environment parameter. The game draws the samples, each player from its own seed."""
    seed = run_seed + zlib.crc32(_key(name)) if sampler.seed == UNSEEDED else sampler.seed
    seed = (seed + player * _SEED_STRIDE) % 2**31
    return frame(PARAMETERS, parameter_payload(name, sampler, seed))


def parameter_payload(name: str, sampler: Sampler, seed: int) -> bytes:
    match sampler:
        case Constant():
            return _key(name) + struct.pack("<if", 0, sampler.value)
        case Uniform():
            body = struct.pack("<iff", 0, sampler.min_value, sampler.max_value)
        case Gaussian():
            body = struct.pack("<iff", 1, sampler.mean, sampler.st_dev)
        case MultiRangeUniform():
            bounds = [bound for interval in sampler.intervals for bound in interval]
            body = struct.pack(f"<ii{len(bounds)}f", 2, len(bounds), *bounds)
    return _key(name) + struct.pack("<ii", 1, seed) + body


def _key(name: str) -> bytes:
    message = OutgoingMessage()
    message.write_string(name)
    return bytes(message.buffer)
