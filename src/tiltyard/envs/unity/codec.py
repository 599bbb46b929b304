"""Turns Unity's agent records into `Steps`, and `Actions` into Unity's action records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import PLAYER_SHIFT, Steps
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import ProtocolError, field, varint
from tiltyard.envs.unity.records import RecordDecoder, Records
from tiltyard.specs import ActionSpec


def read_action_spec(brain: Any) -> ActionSpec:
    """The action space in a `BrainParameters` message, old or new."""
    continuous = brain.action_spec.num_continuous_actions
    branches = tuple(brain.action_spec.discrete_branch_sizes)
    if not continuous and not branches:
        sizes = tuple(brain.vector_action_size_deprecated)
        if brain.vector_action_space_type_deprecated == schema.CONTINUOUS_SPACE:
            continuous = sizes[0] if sizes else 0
        else:
            branches = sizes
    name, size = f"{brain.brain_name:.200}", continuous + sum(branches)
    if continuous < 0 or min(branches, default=1) < 1:
        raise ProtocolError(
            f"{name} has {continuous} continuous actions and branches {branches[:20]}"
        )
    if size > limits.ACTIONS:
        raise ProtocolError(
            f"{name} has {size:,} continuous actions and choices, and the limit is "
            f"{limits.ACTIONS:,}"
        )
    return ActionSpec(continuous, branches)


class ActionEncoder:
    """Writes one behavior's actions. Every record has the same size, so they are one array."""

    def __init__(
        self,
        key: str,
        spec: ActionSpec,
        *,
        deprecated_field: bool = False,
        any_integer: bool = False,
    ) -> None:
        """`deprecated_field` also puts all values in the one list of floats that old games read.

        `any_integer` makes room for choices that lie outside their branch, such as -1.
        """
        self._key = field(1, key.encode())
        self._continuous = spec.continuous
        self._branches = branches = len(spec.branches)
        self._deprecated_field = deprecated_field
        # A varint may be padded, so every choice takes as many bytes as the largest needs.
        width = len(varint(2**64 - 1 if any_integer else max(spec.branches, default=1) - 1))
        self._shifts = 7 * np.arange(width)
        # The tenth byte holds only the sign.
        self._digit_masks = np.where(self._shifts < 63, 127, 1)
        self._continuation_bits = np.array([128] * (width - 1) + [0])

        fields = {  # name: field number, contents
            "continuous": (6, np.dtype(("<f4", (spec.continuous,)))),
            "discrete": (7, np.dtype(("u1", (branches, width)))),
            "deprecated": (
                1,
                np.dtype(("<f4", ((spec.continuous + branches) * deprecated_field,))),
            ),
        }
        body, offsets = b"", []
        for number, contents in fields.values():
            if contents.itemsize:
                body += field(number, bytes(contents.itemsize))
            offsets.append(len(body) - contents.itemsize)
        self._blank = field(1, body)
        self._record = np.dtype(
            {
                "names": list(fields),
                "formats": [contents for _, contents in fields.values()],
                "offsets": [len(self._blank) - len(body) + offset for offset in offsets],
                "itemsize": len(self._blank),
            }
        )

    def encode(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64]) -> bytes:
        """Encode the actions as one entry of `RLInput.agent_actions`."""
        buffer = bytearray(self._blank) * len(continuous)
        records = np.frombuffer(buffer, self._record)
        if self._continuous:
            records["continuous"] = continuous
        if self._branches:
            digits = discrete[:, :, None]
            if len(self._shifts) > 1:
                digits = digits >> self._shifts & self._digit_masks | self._continuation_bits
            records["discrete"] = digits
        if self._deprecated_field:
            records["deprecated"] = np.hstack([continuous, discrete])
        return field(1, self._key + field(2, bytes(buffer)))


class TeamCodec:
    """Converts for one team of one behavior in one player: a Unity brain, keyed `Name?team=0`."""

    def __init__(
        self, key: str, player: int, decoder: RecordDecoder, encoder: ActionEncoder
    ) -> None:
        self.key = key
        self.name, self._team = split_key(key)
        self.decoder = decoder
        self._encoder = encoder
        self._id_offset = player << PLAYER_SHIFT
        self._branches = np.array(decoder.spec.actions.branches, np.int64)
        self._branch_starts = np.cumsum(self._branches) - self._branches
        # For each action that Unity expects, whether `read` returned its row. None if all were.
        self._shown: NDArray[np.bool_] | None = None

    def read(self, data: bytes) -> Steps:
        records = self.decoder.decode(data)
        rows, done = len(records.agent_id), records.done
        steps = Steps(
            0, records.agent_id, records.observations, records.reward, np.zeros(rows, np.bool_)
        )
        if self._id_offset:
            steps.agent_id += self._id_offset
        if self._team:
            steps.team = np.full(rows, self._team, np.int64)
        if records.forbidden is not None:
            steps.action_mask = self._allowed(records.forbidden)
        if records.group_id is not None or records.group_reward is not None:
            steps.group_id, steps.group_reward = self._groups(records)
        self._shown = None
        if done is None:
            return steps

        steps.ended = int(np.count_nonzero(done))
        steps.terminated = done if records.interrupted is None else done & ~records.interrupted
        # Unity queues an episode's end when it happens, so ends nearly always come first.
        if done[: steps.ended].all() and len(set(steps.agent_id[done].tolist())) == steps.ended:
            return steps
        return self._put_ends_first(steps, done)

    def write(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64]) -> bytes:
        """Encode the reply to the last `read`, given one row for each waiting agent."""
        if self._shown is not None:
            continuous, discrete = _spread(continuous, self._shown), _spread(discrete, self._shown)
        return self._encoder.encode(continuous, discrete)

    def _allowed(self, forbidden: NDArray[np.bool_]) -> NDArray[np.bool_]:
        # Release builds let a game forbid a whole branch. Some choice must be made, so allow all.
        blocked = np.logical_and.reduceat(forbidden, self._branch_starts, axis=1)
        return ~forbidden | blocked.repeat(self._branches, axis=1)

    def _groups(self, records: Records) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        ids, rewards = records.group_id, records.group_reward
        if ids is None:
            ids = np.zeros_like(records.agent_id)
        elif self._id_offset:
            ids[ids != 0] += self._id_offset
        return ids, np.zeros_like(records.reward) if rewards is None else rewards

    def _put_ends_first(self, steps: Steps, done: NDArray[np.bool_]) -> Steps:
        """Put ends first, and hide a decision whose episode ended later in the same list."""
        ends: dict[int, int] = {}  # row by agent
        decisions: dict[int, int] = {}
        for row, agent in enumerate(steps.agent_id.tolist()):
            if not done[row]:
                decisions[agent] = row
                continue
            # A second end closes an episode that the trainer never saw, so it is dropped.
            ends.setdefault(agent, row)
            hidden = decisions.pop(agent, None)
            if hidden is not None:
                steps.reward[row] += steps.reward[hidden]
                if steps.group_reward is not None:
                    steps.group_reward[row] += steps.group_reward[hidden]
        waiting = sorted(decisions.values())
        self._shown = np.isin(np.flatnonzero(~done), waiting)
        return steps.take(np.array([*ends.values(), *waiting]), ended=len(ends))


def split_key(key: str) -> tuple[str, int]:
    """`Striker?team=1` is ("Striker", 1)."""
    name, _, team = key.partition("?team=")
    try:
        return name, int(np.int32(team or 0))
    except (ValueError, OverflowError):
        raise ProtocolError(f"the team in {key!r:.200} is not a number") from None


def _spread(rows: NDArray[Any], where: NDArray[np.bool_]) -> NDArray[Any]:
    spread = np.zeros((len(where), rows.shape[1]), rows.dtype)
    spread[where] = rows
    return spread
