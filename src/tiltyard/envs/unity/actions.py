"""Actions as Unity reads them: one protobuf record for each agent that asked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import ProtocolError, field, varint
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

    def __init__(self, key: str, spec: ActionSpec, *, deprecated_field: bool = False) -> None:
        """`deprecated_field` also puts all values in the one list of floats that old games read."""
        self._key = field(1, key.encode())
        self._continuous = spec.continuous
        self._branches = branches = len(spec.branches)
        self._deprecated_field = deprecated_field
        # A varint may be padded, so every choice takes as many bytes as the largest needs.
        width = len(varint(max(spec.branches, default=1) - 1))
        self._shifts = 7 * np.arange(width)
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
        """An entry of `RLInput.agent_actions`."""
        buffer = bytearray(self._blank) * len(continuous)
        records = np.frombuffer(buffer, self._record)
        if self._continuous:
            records["continuous"] = continuous
        if self._branches:
            digits = discrete[:, :, None]
            if len(self._shifts) > 1:
                digits = digits >> self._shifts & 127 | self._continuation_bits
            records["discrete"] = digits
        if self._deprecated_field:
            records["deprecated"] = np.hstack([continuous, discrete])
        return field(1, self._key + field(2, bytes(buffer)))
