"""PNG observations, as the channels-first pictures that the game's own inference is given."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.unity.protocol import limits
from tiltyard.envs.unity.protocol.wire import ObservationError
from tiltyard.specs import SensorSpec
from tiltyard.system.runtime import explaining_dll_errors

with explaining_dll_errors():  # for a script, this is the first import that needs the C++ runtime
    import pyspng

Pixels = NDArray[np.uint8]

_SIGNATURE_BYTES = 8
_CHUNK = struct.Struct(">I4s")  # length, type; the data and a checksum follow


class PngDecoder:
    """Decodes one sensor. An observation is a run of RGB files, three planes to a file."""

    def __init__(self, sensor: SensorSpec, mapping: Sequence[int]) -> None:
        """`mapping` gives each plane's channel, or -1 to drop it. Empty means the obvious one."""
        self._sensor = sensor
        channels, height, width = sensor.shape
        mapping = mapping or ([0, 0, 0] if channels == 1 else range(channels))
        self._plane_count = -(-len(mapping) // 3) * 3
        self.decoded_bytes = (channels + self._plane_count) * height * width
        # A gray channel comes as three planes.
        most_planes = 3 * min(limits.PNG_CHANNELS, limits.OBSERVATION_VALUES // (height * width))
        if channels > limits.PNG_CHANNELS or self._plane_count > most_planes:
            raise ObservationError(
                f"{sensor.name:.200} has {channels:,} channels in {self._plane_count:,} planes, "
                f"and the limits are {limits.PNG_CHANNELS:,} and {most_planes:,}"
            )
        self._sources: list[list[int]] = [[] for _ in range(channels)]
        for plane, channel in enumerate(mapping):
            if 0 <= channel < channels:
                self._sources[channel].append(plane)
        if not all(self._sources):
            raise ObservationError(
                f"the channel mapping of {sensor.name:.200} leaves out a channel"
            )
        # Stacked frames arrive again in the next call, which finds them here.
        self._recent: dict[bytes, Pixels] = {}

    def decode(self, observations: Sequence[bytes]) -> Pixels:  # [agents, channels, height, width]
        pictures = np.empty((len(observations), *self._sensor.shape), np.uint8)
        for channel, planes in self._channels(pictures, observations):
            if len(planes) == 1:
                channel[:] = planes[0]
            else:
                channel[:] = (np.sum(planes, 0, np.uint32) + len(planes) // 2) // len(planes)
        return pictures

    def decode_as_floats(self, observations: Sequence[bytes]) -> NDArray[np.float32]:
        """The same from 0 to 1, where a gray channel need not be rounded to a byte."""
        pictures = np.empty((len(observations), *self._sensor.shape), np.float32)
        for channel, planes in self._channels(pictures, observations):
            if len(planes) == 1:
                np.divide(planes[0], 255, channel, dtype=np.float32)
            else:
                np.divide(planes, 255, dtype=np.float32).mean(0, out=channel)
        return pictures

    def _channels(
        self, pictures: NDArray[Any], observations: Sequence[bytes]
    ) -> Iterator[tuple[NDArray[Any], list[Pixels]]]:
        """Each channel of `pictures`, with the planes whose mean belongs in it."""
        previous, self._recent = self._recent, {}
        for picture, observation in zip(pictures, observations, strict=True):
            planes: list[Pixels] = []
            for png in split_pngs(observation):
                if png not in self._recent:
                    self._recent[png] = previous[png] if png in previous else self._read(png)
                planes.extend(self._recent[png])
                if len(planes) >= self._plane_count:
                    break
            # A blank frame is one file however many channels it has, and blank frames come first.
            missing = self._plane_count - len(planes)
            if missing:
                planes = [np.zeros(picture.shape[1:], np.uint8)] * missing + planes
            for channel, sources in zip(picture, self._sources, strict=True):
                yield channel, [planes[source] for source in sources]

    def _read(self, png: bytes) -> Pixels:  # [3, height, width]
        name, (_, height, width) = self._sensor.name[:200], self._sensor.shape
        size = png_size(png)
        if size not in ((height, width), (width, height)):
            raise ObservationError(f"{name} declares {height}x{width} but sent {size[0]}x{size[1]}")
        try:
            pixels: Pixels = pyspng.load(png, "RGB")  # in under half of Pillow's time
        except RuntimeError as error:
            raise ObservationError(f"a PNG from {name} is damaged") from error
        planes = pixels.transpose(2, 0, 1)
        return planes if size == (height, width) else fit_grid(planes)


def fit_grid(planes: Pixels) -> Pixels:  # [3, z, x] to [3, x, z]
    """Give a grid that is not square the shape that it declares, as in-game inference does.

    The sensor writes its z rows of x cells, last row first, into a tensor whose rows are z long,
    and nothing checks the column. So when x > z, each row runs over the start of the next.
    """
    _, z, x = planes.shape
    if x < z:  # The game writes outside the tensor: there is no picture to imitate.
        return planes.transpose(0, 2, 1)
    flat = np.zeros((len(planes), x * z), np.uint8)
    for row in reversed(range(z)):
        flat[:, row * z : row * z + x] = planes[:, row]
    return flat.reshape(-1, x, z)


def png_size(png: bytes) -> tuple[int, int]:
    """Height and width, from the header alone."""
    return int.from_bytes(png[20:24]), int.from_bytes(png[16:20])


def split_pngs(data: bytes) -> Iterator[bytes]:
    """Files joined end to end. Walks the chunks, since pixel data may hold any byte sequence."""
    start, end = 0, _SIGNATURE_BYTES
    while end + _CHUNK.size <= len(data):
        length, kind = _CHUNK.unpack_from(data, end)
        kind_at, end = end + 4, end + _CHUNK.size + length + 4
        # Checked here, since pyspng would decode damaged pixels without a word.
        checksum = zlib.crc32(data[kind_at : end - 4]).to_bytes(4)
        if end <= len(data) and checksum != data[end - 4 : end]:
            raise ObservationError("a PNG is damaged")
        if kind == b"IEND":
            yield data[start:end]
            start, end = end, end + _SIGNATURE_BYTES
    if not data or start != len(data):
        raise ObservationError("a PNG is cut short")
