"""The game's side of the wire: `Steps` become agent records, and replies become `Actions`.

Neither direction loops over agents, PNG images aside. Protobuf readers accept explicit zeros and
padded varints, so all of a behavior's records can have one size and be filled as one NumPy array.
"""

import io
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.unity.protocol import schema
from tiltyard.envs.unity.protocol.wire import varint
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

# The protocol's outer message with two changes that leave its wire form alone. A behavior's records
# go in as ready-made bytes. And its actions are declared singular, so that the parser merges them
# into one, whose lists then hold every agent's values end to end.
PlayerMessage = schema.build_messages(
    {
        **schema.TABLE,
        "AgentInfoEntry": "1 key string, 2 value bytes",
        "AgentActionList": "1 value AgentAction",
    },
    floats="float[]",
)["UnityMessage"]

_DIMENSION_PROPERTIES = {"vector": [1], "entities": [4, 1], "image": [1, 2, 2]}
_STACKED_PREFIX = "StackingSensor_size"
_VARINT, _SIZED, _FIXED32 = 0, 2, 5  # wire types
_ID_SHIFTS = np.arange(0, 35, 7)
_ID_CONTINUES = np.array([0x80, 0x80, 0x80, 0x80, 0])


def _tag(message: str, field: str, wire_type: int) -> bytes:
    number: int = schema.MESSAGES[message].DESCRIPTOR.fields_by_name[field].number
    return varint(number << 3 | wire_type)


def _padded_varints(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """[rows, 5]: each id in the five bytes that the largest would need."""
    if np.count_nonzero(ids >> 31):
        raise GameError("Unity's protocol needs agent and group ids from 0 to 2**31 - 1.")
    padded: NDArray[np.int64] = ids[:, None] >> _ID_SHIFTS & 0x7F | _ID_CONTINUES
    return padded


class _Slot(NamedTuple):
    """A part of a record that changes from row to row."""

    name: str
    dtype: np.dtype[Any]


_Parts = list[bytes | _Slot]  # a record, or a piece of one


def _size(part: bytes | _Slot) -> int:
    return len(part) if isinstance(part, bytes) else part.dtype.itemsize


def _sized(message: str, field: str, parts: _Parts) -> _Parts:
    return [_tag(message, field, _SIZED) + varint(sum(map(_size, parts))), *parts]


def _scalar(field: str, wire_type: int, dtype: str) -> _Parts:
    return [_tag("AgentInfo", field, wire_type), _Slot(field, np.dtype(dtype))]


def _describe(sensor: SensorSpec, **fields: Any) -> bytes:
    """An observation's fields other than its data."""
    name = sensor.name
    if sensor.stack > 1 and not name.startswith(_STACKED_PREFIX):
        name = f"{_STACKED_PREFIX}{sensor.stack}_{name}"  # the protocol's only sign of stacking
    description: bytes = schema.MESSAGES["Observation"](
        name=name,
        shape=sensor.shape,
        dimension_properties=_DIMENSION_PROPERTIES[sensor.kind],
        observation_type=schema.GOAL_SIGNAL if sensor.is_goal else 0,
        **fields,
    ).SerializeToString()
    return description


class _PngSensor:
    """Writes an image as Unity does: RGB PNGs end to end, starting anew for each stacked frame."""

    def __init__(self, sensor: SensorSpec) -> None:
        frames = np.arange(sensor.shape[0]).reshape(sensor.stack, -1)
        if frames.shape[1] == 1:
            frames = frames.repeat(3, axis=1)
        # The channel that each plane of each PNG shows. -1 is padding.
        padding = ((0, 0), (0, -frames.shape[1] % 3))
        self._channels = np.pad(frames, padding, constant_values=-1).reshape(-1, 3)
        mapping = self._channels.ravel().tolist() if sensor.stack > 1 else []
        self._description = _describe(
            sensor, compression_type=schema.PNG, compressed_channel_mapping=mapping
        )

    def encode(self, image: NDArray[np.uint8]) -> bytes:
        planes = image[self._channels]
        planes[self._channels < 0] = 0
        pngs = io.BytesIO()
        for picture in planes:
            Image.fromarray(np.dstack(picture)).save(pngs, "PNG", compress_level=1)
        data = _field("Observation", "compressed_data", pngs.getvalue())
        return _field("AgentInfo", "observations", self._description + data)


def _field(message: str, field: str, content: bytes) -> bytes:
    return _tag(message, field, _SIZED) + varint(len(content)) + content


class RecordWriter:
    """Encodes one behavior's `Steps`, given whether they hold masks and groups."""

    def __init__(self, spec: BehaviorSpec, *, masked: bool, grouped: bool) -> None:
        parts = [
            *_scalar("reward", _FIXED32, "<f4"),
            *_scalar("done", _VARINT, "?"),
            *_scalar("max_step_reached", _VARINT, "?"),
            *_scalar("id", _VARINT, "5u1"),
        ]
        if masked:
            mask = _Slot("action_mask", np.dtype(("?", (sum(spec.actions.branches),))))
            parts += _sized("AgentInfo", "action_mask", [mask])
        if grouped:
            parts += _scalar("group_id", _VARINT, "5u1") + _scalar("group_reward", _FIXED32, "<f4")

        # PNGs vary in size, so they are spliced into each finished record at these offsets.
        self._pngs: dict[int, _PngSensor] = {}
        self._cuts = [0]
        for index, sensor in enumerate(spec.sensors):
            if sensor.dtype == "uint8":
                self._pngs[index] = _PngSensor(sensor)
                self._cuts.append(sum(map(_size, parts)))
            else:
                values = _Slot(f"sensor_{index}", np.dtype(("<f4", sensor.shape)))
                data = _sized("Observation", "float_data", _sized("FloatData", "data", [values]))
                parts += _sized("AgentInfo", "observations", [_describe(sensor), *data])
        if not self._pngs:
            parts = _sized("AgentInfoList", "value", parts)

        self._blank = b"".join(p if isinstance(p, bytes) else bytes(_size(p)) for p in parts)
        self._dtype = np.dtype([("", f"V{len(p)}") if isinstance(p, bytes) else p for p in parts])

    def encode(self, steps: Steps) -> bytes:
        """An `AgentInfoList` with a record for each row, in order."""
        buffer = bytearray(self._blank) * len(steps)
        records = np.frombuffer(buffer, self._dtype)
        records["reward"] = steps.reward
        records["id"] = _padded_varints(steps.agent_id)
        if steps.ended:
            records["done"][: steps.ended] = True
            records["max_step_reached"][: steps.ended] = ~steps.terminated[: steps.ended]
        if steps.action_mask is not None:
            records["action_mask"] = ~steps.action_mask  # on the wire, true forbids
        if steps.group_id is not None:
            records["group_id"] = _padded_varints(steps.group_id)
            records["group_reward"] = steps.group_reward
        for index, values in enumerate(steps.observations):
            if index not in self._pngs:
                records[f"sensor_{index}"] = values
        if not self._pngs:
            return bytes(buffer)
        return b"".join(self._splice(record, steps, row) for row, record in enumerate(records))

    def _splice(self, record: np.void, steps: Steps, row: int) -> bytes:
        fixed = record.tobytes()
        pieces = [
            fixed[start:stop] + sensor.encode(steps.observations[index][row])
            for (start, stop), (index, sensor) in zip(
                pairwise(self._cuts), self._pngs.items(), strict=True
            )
        ]
        return _field("AgentInfoList", "value", b"".join([*pieces, fixed[self._cuts[-1] :]]))


class ActionReader:
    """Decodes one behavior's actions, and rescales them from Unity's -1 to 1 to its own bounds."""

    def __init__(self, spec: ActionSpec) -> None:
        self._spec = spec

    def decode(self, key: str, merged: Any | None, waiting: int) -> Actions:
        """`merged` is what a `PlayerMessage` holds under `key`. As in Unity, none means zeros."""
        floats = merged.continuous_actions if merged else ()
        choices = merged.discrete_actions if merged else ()
        continuous = _rows(np.array(floats, np.float32), waiting, self._spec.continuous, key)
        discrete = _rows(np.array(choices, np.int64), waiting, len(self._spec.branches), key)
        return Actions(self._spec.to_bounds(continuous.clip(-1, 1)), discrete)


def _rows(values: NDArray[Any], waiting: int, width: int, key: str) -> NDArray[Any]:
    if not len(values):
        return np.zeros((waiting, width), values.dtype)
    if len(values) != waiting * width:
        raise GameError(
            f"The trainer sent {len(values)} action values for {key}, but its {waiting} waiting "
            f"agents take {width} each."
        )
    return values.reshape(waiting, width)
