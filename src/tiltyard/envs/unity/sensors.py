"""What each sensor is, judging by its first observation, and how its data is laid out."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.unity.analytics import Declaration
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.images import PngDecoder, png_size
from tiltyard.envs.unity.protocol.wire import ProtocolError, Version
from tiltyard.specs import SensorSpec

ImageLayout = Literal["auto", "chw", "hwc"]

_CHANNELS_FIRST, _CHANNELS_LAST = [1, 2, 2], [2, 2, 1]  # as dimension properties


@dataclass(frozen=True)
class Sensor:
    spec: SensorSpec
    declaration: Declaration
    png: PngDecoder | None = None  # None for a sensor that sends floats
    floats_are_hwc: bool = False
    is_oblong_grid: bool = False

    @property
    def decoded_bytes(self) -> int:
        """The memory that one observation takes."""
        return self.png.decoded_bytes if self.png else 4 * math.prod(self.spec.shape)


def read_sensor(observation: Any, package: Version, layout: ImageLayout) -> Sensor:
    """`package` is the game's ML-Agents version; `layout` overrides what that implies of floats."""
    name, shape = observation.name, tuple(observation.shape)
    is_image, is_png = len(shape) == 3, observation.compression_type == schema.PNG
    if not 1 <= len(shape) <= 3 or min(shape) < 0 or (is_png and not (is_image and all(shape))):
        raise ProtocolError(
            f"sensor {name!r:.200} has the shape {shape[:9]}, which is not supported"
        )
    if math.prod(max(size, 1) for size in shape) > limits.OBSERVATION_VALUES:
        raise ProtocolError(
            f"sensor {name!r:.200} has the shape {shape}, and the limit is "
            f"{limits.OBSERVATION_VALUES:,} values"
        )
    declaration = Declaration(shape, tuple(observation.dimension_properties[:3]), is_png)
    if is_image and not _declares_channels_first(observation, package):
        shape = (shape[2], shape[0], shape[1])

    stacking = re.match(r"StackingSensor_size([1-9]\d{0,8})_", name)
    stack = int(stacking[1]) if stacking else 1
    spec = SensorSpec(
        name,
        shape,
        dtype="uint8" if is_png else "float32",
        is_goal=observation.observation_type == schema.GOAL_SIGNAL,
        stack=stack if shape[0] % stack == 0 else 1,
    )
    if is_png:
        png = PngDecoder(spec, observation.compressed_channel_mapping)
        is_oblong = png_size(observation.compressed_data) != shape[1:]
        return Sensor(spec, declaration, png, is_oblong_grid=is_oblong)
    # Packages 3.0 to 4.0.0 declare channels first, yet send them last as 2.x did.
    hwc = package < (4, 0, 1) if layout == "auto" else layout == "hwc"
    return Sensor(spec, declaration, floats_are_hwc=is_image and hwc)


def _declares_channels_first(observation: Any, package: Version) -> bool:
    properties = list(observation.dimension_properties)
    if properties in (_CHANNELS_FIRST, _CHANNELS_LAST):
        return properties == _CHANNELS_FIRST
    shape, size = tuple(observation.shape), png_size(observation.compressed_data)
    if (size == shape[1:]) != (size == shape[:2]):
        return size == shape[1:]
    return package >= (3, 0, 0)


class ObservationDecoder:
    """Splits the floats and PNGs of a whole list of agents into one array for each sensor."""

    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._sensors = sensors
        self._sizes = [0 if sensor.png else math.prod(sensor.spec.shape) for sensor in sensors]
        self._floats_each = sum(self._sizes)
        self._pngs_each = sum(sensor.png is not None for sensor in sensors)

    def decode(
        self, agents: int, floats: NDArray[np.float32], pngs: Sequence[bytes]
    ) -> tuple[NDArray[Any], ...]:
        if len(floats) != agents * self._floats_each or len(pngs) != agents * self._pngs_each:
            raise ProtocolError(
                "the agents of one behavior sent observations of different sizes; "
                "give them all the same sensors, or different Behavior Names"
            )
        table = floats.reshape(agents, self._floats_each)
        arrays: list[NDArray[Any]] = []
        column = png_index = 0
        for sensor, size in zip(self._sensors, self._sizes, strict=True):
            if sensor.png:
                arrays.append(sensor.png.decode(pngs[png_index :: self._pngs_each]))
                png_index += 1
                continue
            values, shape = table[:, column : column + size], sensor.spec.shape
            column += size
            if sensor.floats_are_hwc:
                values = values.reshape(agents, *shape[1:], shape[0]).transpose(0, 3, 1, 2)
            arrays.append(values.copy().reshape(agents, *shape))
        return tuple(arrays)
