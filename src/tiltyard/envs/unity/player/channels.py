"""The game's end of the side channels: environment parameters in, statistics out."""

from collections.abc import Sequence

from tiltyard.config.sections.parameters import (
    Constant,
    Gaussian,
    MultiRangeUniform,
    Sampler,
    Uniform,
)
from tiltyard.envs.environment import Stat
from tiltyard.envs.unity.protocol.channel_messages import PARAMETERS, STATS, frame, split_frames
from tiltyard.envs.unity.protocol.wire import ProtocolError
from tiltyard.envs.unity.side_channels import IncomingMessage, OutgoingMessage
from tiltyard.errors import GameError


def read_parameters(side_channel: bytes) -> dict[str, Sampler]:
    """The environment parameters in a reply. Other channels mean nothing without an engine."""
    parameters = {}
    try:
        for channel, payload in split_frames(side_channel):
            if channel == PARAMETERS:
                message = IncomingMessage(payload)
                name = message.read_string()
                parameters[name] = _read_sampler(message)
    except (ProtocolError, ValueError) as error:
        raise GameError(f"The trainer's side-channel data cannot be read: {error}") from error
    return parameters


def _read_sampler(message: IncomingMessage) -> Sampler:
    number = message.read_float32
    if message.read_int32() == 0:
        return Constant(value=number())
    seed = message.read_int32()
    match message.read_int32():
        case 0:
            return Uniform(seed=seed, min_value=number(), max_value=number())
        case 1:
            return Gaussian(seed=seed, mean=number(), st_dev=number())
        case 2:
            bounds = message.read_float32_list()
            intervals = tuple(zip(bounds[::2], bounds[1::2], strict=True))
            return MultiRangeUniform(seed=seed, intervals=intervals)
        case unknown:
            raise ProtocolError(f"there is no sampler of kind {unknown}")


def write_stats(stats: Sequence[Stat]) -> bytes:
    frames = []
    for stat in stats:
        message = OutgoingMessage()
        message.write_string(stat.name)
        message.write_float32(stat.value)
        message.write_int32(stat.aggregation)
        frames.append(frame(STATS, bytes(message.buffer)))
    return b"".join(frames)
