"""Decodes a behavior's list of agent records into arrays, one column at a time.

Touching each record from Python costs more than all the rest, so protobuf does the work. Joining
messages end to end merges them, and merging appends to repeated fields. So we join the records and
parse them as one message in which every field is repeated: each field arrives as a column. Zeros
are absent from the wire, which would leave gaps, so a mark is put in each column after each record.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tiltyard.console import in_units
from tiltyard.envs.unity.analytics import Declaration
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.images import PngDecoder, png_size
from tiltyard.envs.unity.protocol.wire import (
    ObservationError,
    ProtocolError,
    Version,
    parse,
    varint,
)
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

ImageLayout = Literal["auto", "chw", "hwc"]

_MESSAGES = schema.build_messages(
    {
        "List": "1 records bytes[]",
        # Rewards are read as their bits, so that one mark serves every column.
        "Columns": """7 reward sfixed32[], 8 done int32[], 9 max_step_reached int32[],
            10 id int32[], 11 action_mask int32[], 13 observations Observations,
            14 group_id int32[], 15 group_reward sfixed32[]""",
        "Observations": "3 pngs bytes[], 4 floats Floats",
        "Floats": "1 values float[]",
    }
)
_List, _Columns = _MESSAGES["List"], _MESSAGES["Columns"]
# No game sends this value: as a float it is a signalling NaN, and ids count up from 0.
_MARK = 0x7FA5A5A5
_MARKS = _Columns(
    **{field.name: [_MARK] for field in _Columns.DESCRIPTOR.fields if not field.message_type}
).SerializeToString()
_FEW_ROWS = 24  # up to this many rows, a Python loop is faster than NumPy
_CHANNELS_FIRST, _CHANNELS_LAST = [1, 2, 2], [2, 2, 1]  # as dimension properties


@dataclass(frozen=True)
class Sensor:
    spec: SensorSpec
    declaration: Declaration
    png: PngDecoder | None = None  # None for a sensor that sends floats
    floats_are_hwc: bool = False
    is_oblong_grid: bool = False
    declares_hwc: bool = False

    def decoded_bytes(self, float_pixels: bool) -> int:
        """The memory that one decoded observation takes."""
        floats = 4 * math.prod(self.spec.shape)
        return self.png.decoded_bytes + float_pixels * floats if self.png else floats


def read_sensor(observation: Any, package: Version, layout: ImageLayout) -> Sensor:
    """Describe a sensor. `layout` overrides the order of float images that `package` implies."""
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
    if declares_hwc := is_image and not _declares_channels_first(observation, package):
        shape = (shape[2], shape[0], shape[1])

    spec = SensorSpec(
        name,
        shape,
        dtype="uint8" if is_png else "float32",
        is_goal=observation.observation_type == schema.GOAL_SIGNAL,
        stack=stack_in_name(name, shape),
    )
    if is_png:
        png = PngDecoder(spec, observation.compressed_channel_mapping)
        is_oblong = png_size(observation.compressed_data) != shape[1:]
        return Sensor(spec, declaration, png, is_oblong_grid=is_oblong, declares_hwc=declares_hwc)
    # Packages 3.0 to 4.0.0 declare channels first, yet send them last as 2.x did.
    hwc = package < (4, 0, 1) if layout == "auto" else layout == "hwc"
    return Sensor(spec, declaration, floats_are_hwc=is_image and hwc, declares_hwc=declares_hwc)


def _declares_channels_first(observation: Any, package: Version) -> bool:
    properties = list(observation.dimension_properties)
    if properties in (_CHANNELS_FIRST, _CHANNELS_LAST):
        return properties == _CHANNELS_FIRST
    shape, size = tuple(observation.shape), png_size(observation.compressed_data)
    if (size == shape[1:]) != (size == shape[:2]):
        return size == shape[1:]
    return package >= (3, 0, 0)


@dataclass(slots=True)
class Records:
    """Decoded records, one row each, in the order sent. None stands for a column of zeros."""

    agent_id: NDArray[np.int64]
    observations: tuple[NDArray[Any], ...]
    reward: NDArray[np.float32]
    done: NDArray[np.bool_] | None
    interrupted: NDArray[np.bool_] | None
    forbidden: NDArray[np.bool_] | None  # [rows, sum of branches]
    group_id: NDArray[np.int64] | None
    group_reward: NDArray[np.float32] | None


class RecordDecoder:
    """Reads serialised `AgentInfoList`s of one behavior, from a game or from a recording."""

    def __init__(
        self,
        example: bytes,
        actions: ActionSpec,
        package: Version,
        layout: ImageLayout = "auto",
        *,
        float_pixels: bool = False,
    ) -> None:
        """Learn the behavior's sensors from the first record in `example`.

        With `float_pixels`, PNGs decode to floats from 0 to 1, whatever their spec's dtype.
        """
        records = parse(_List, example).records
        if not records:
            raise ProtocolError("a list of agents holds no agent")
        observations = parse(schema.MESSAGES["AgentInfo"], records[0]).observations
        if len(observations) > limits.SENSORS:
            raise ProtocolError(
                f"an agent has {len(observations):,} sensors, and the limit is {limits.SENSORS:,}"
            )
        self.sensors = [read_sensor(each, package, layout) for each in observations]
        self.spec = BehaviorSpec(tuple(sensor.spec for sensor in self.sensors), actions)
        self._sizes = [0 if each.png else math.prod(each.spec.shape) for each in self.sensors]
        self._decode_pngs = PngDecoder.decode_as_floats if float_pixels else PngDecoder.decode
        self._floats_each = sum(self._sizes)
        self._pngs_each = sum(sensor.png is not None for sensor in self.sensors)
        # A few bytes on the wire can decode to a huge picture, mask or row of actions.
        self.row_bytes = sum(sensor.decoded_bytes(float_pixels) for sensor in self.sensors)
        self.row_bytes += 4 * actions.continuous + 8 * len(actions.branches) + sum(actions.branches)
        self.most_rows = min(limits.AGENTS, limits.DECODED_BYTES // max(self.row_bytes, 1))

    def decode(self, data: bytes) -> Records:
        records = parse(_List, data).records
        rows = len(records)
        if rows > self.most_rows:
            check_decoded_size(rows * self.row_bytes)
            raise ProtocolError(f"it lists {rows:,} agents, and the limit is {limits.AGENTS:,}")
        columns = parse(_Columns, _MARKS.join([*records[:], b""]))
        merged = columns.observations
        agent_id = _column(columns.id, rows, np.int64)
        reward = _float_column(columns.reward, rows)
        return Records(
            agent_id=np.zeros(rows, np.int64) if agent_id is None else agent_id,
            observations=self._observations(rows, _floats(merged.floats), merged.pngs),
            reward=np.zeros(rows, np.float32) if reward is None else reward,
            done=_column(columns.done, rows, np.bool_),
            interrupted=_column(columns.max_step_reached, rows, np.bool_),
            forbidden=self._masks(columns.action_mask, rows),
            group_id=_column(columns.group_id, rows, np.int64),
            group_reward=_float_column(columns.group_reward, rows),
        )

    def _observations(
        self, rows: int, floats: NDArray[np.float32], pngs: Sequence[bytes]
    ) -> tuple[NDArray[Any], ...]:
        """Split the floats and PNGs of all the agents into one array for each sensor."""
        if len(floats) != rows * self._floats_each or len(pngs) != rows * self._pngs_each:
            raise ObservationError(
                "the agents of one behavior sent observations of different sizes; "
                "give them all the same sensors, or different Behavior Names"
            )
        table = floats.reshape(rows, self._floats_each)
        arrays: list[NDArray[Any]] = []
        column = png_index = 0
        for sensor, size in zip(self.sensors, self._sizes, strict=True):
            if sensor.png:
                arrays.append(self._decode_pngs(sensor.png, pngs[png_index :: self._pngs_each]))
                png_index += 1
                continue
            values, shape = table[:, column : column + size], sensor.spec.shape
            column += size
            if sensor.floats_are_hwc:
                values = values.reshape(rows, *shape[1:], shape[0]).transpose(0, 3, 1, 2)
            arrays.append(values.copy().reshape(rows, *shape))
        return tuple(arrays)

    def _masks(self, marked: Any, rows: int) -> NDArray[np.bool_] | None:
        width = sum(self.spec.actions.branches)
        if len(marked) == rows or not width:
            return None
        values = np.array(marked, np.int32)
        is_mark = values == _MARK
        # An agent's mask is empty until it first forbids something.
        has_mask = ~is_mark[is_mark.nonzero()[0] - 1]
        if len(has_mask) != rows or len(values) - rows != np.count_nonzero(has_mask) * width:
            raise ProtocolError(f"an action mask does not have {width} entries")
        forbidden = np.zeros((rows, width), np.bool_)
        forbidden[has_mask] = values[~is_mark].reshape(-1, width)
        return forbidden


def check_decoded_size(size: int) -> None:
    if size > limits.DECODED_BYTES:
        raise ProtocolError(
            f"one step needs {in_units(size)} of memory, and the limit is "
            f"{in_units(limits.DECODED_BYTES)}; use fewer agents or smaller observations"
        )


def _column(marked: Any, rows: int, dtype: type[np.generic]) -> NDArray[Any] | None:
    """The value before each mark, or 0 where there is none. None if there is none at all."""
    if len(marked) == rows:
        return None
    if rows <= _FEW_ROWS:
        pairs = pairwise([_MARK, *marked[:]])
        found = [0 if before == _MARK else before for before, value in pairs if value == _MARK]
        column = np.array(found, dtype)
    else:
        values = np.array(marked, np.int32)
        marks = (values == _MARK).nonzero()[0]
        values[marks] = 0
        column = values[marks - 1].astype(dtype)  # before the first mark, -1 wraps to the last
    if len(column) != rows:
        raise ProtocolError("an agent record is damaged")
    return column


def _float_column(marked: Any, rows: int) -> NDArray[np.float32] | None:
    bits = _column(marked, rows, np.int32)
    return None if bits is None else bits.view(np.float32)


def _floats(message: Any) -> NDArray[np.float32]:
    """Read floats without a loop. Serialising the message packs them into one block."""
    count = len(message.values)
    header = 1 + len(varint(4 * count)) if count else 0
    return np.frombuffer(message.SerializeToString(), "<f4", count, header)


def stack_in_name(name: str, shape: tuple[int, ...]) -> int:
    """Only its name says how many frames a sensor stacks."""
    stacking = re.match(r"StackingSensor_size([1-9]\d{0,8})_", name)
    stack = int(stacking[1]) if stacking else 1
    return stack if shape[0] % stack == 0 else 1
