"""A behavior's list of agent records, decoded a column at a time.

Touching each record from Python costs more than all the rest, so protobuf does the work. Joining
messages end to end merges them, and merging appends to repeated fields. So we join the records and
parse them as one message in which every field is repeated: each field arrives as a column. Zeros
are absent from the wire, which would leave gaps, so a mark is put in each column after each record.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.console import in_units
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import ProtocolError, Version, parse, varint
from tiltyard.envs.unity.sensors import ImageLayout, ObservationDecoder, read_sensor
from tiltyard.specs import ActionSpec, BehaviorSpec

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
_FEW_ROWS = 24  # up to here, a loop costs less than setting NumPy to work


@dataclass(slots=True)
class Records:
    """One row for each record, in the order sent. None stands for a column of zeros."""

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
        self, example: bytes, actions: ActionSpec, package: Version, layout: ImageLayout = "auto"
    ) -> None:
        """The sensors are those of the first record in `example`."""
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
        self._observations = ObservationDecoder(self.sensors)
        # A few bytes on the wire can stand for a huge picture, an empty mask or a wish for actions.
        self.row_bytes = sum(sensor.decoded_bytes for sensor in self.sensors)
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
            observations=self._observations.decode(rows, _floats(merged.floats), merged.pngs),
            reward=np.zeros(rows, np.float32) if reward is None else reward,
            done=_column(columns.done, rows, np.bool_),
            interrupted=_column(columns.max_step_reached, rows, np.bool_),
            forbidden=self._masks(columns.action_mask, rows),
            group_id=_column(columns.group_id, rows, np.int64),
            group_reward=_float_column(columns.group_reward, rows),
        )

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
    """Written out again, the floats are one packed block, however they arrived."""
    count = len(message.values)
    header = 1 + len(varint(4 * count)) if count else 0
    return np.frombuffer(message.SerializeToString(), "<f4", count, header)
