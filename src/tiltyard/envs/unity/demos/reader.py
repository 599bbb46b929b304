"""Reads `.demo` files, as any release since ML-Agents 0.11 writes them."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tiltyard.console import in_units
from tiltyard.envs.unity.codec import read_action_spec
from tiltyard.envs.unity.demos.format import (
    API_VERSION,
    HEADER_BYTES,
    WRITER,
    Action,
    DemoError,
    Header,
    Mask,
    Pair,
    Records,
)
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import ProtocolError, parse
from tiltyard.envs.unity.records import ImageLayout, RecordDecoder
from tiltyard.specs import ActionSpec, SensorSpec
from tiltyard.system.paths import require_short

logger = logging.getLogger(__name__)

# Which pair holds the action that answered an observation.
Alignment = Literal["next", "same"]

_PAIRS_AT_ONCE = 256
_UNKNOWN_PACKAGE = (0, 0, 0)  # none is stored, and most releases write channels last
_ACTION_FIELDS = {"continuous": np.float32, "discrete": np.int64, "deprecated": np.float32}
_LONGEST_VARINT = 5
_HEADER_REACH = HEADER_BYTES + 4  # a long name overruns its place a little


@dataclass
class Recording:
    """A file's contents, one row for each pair."""

    path: Path
    behavior: str
    sensors: tuple[SensorSpec, ...]
    declared_actions: ActionSpec  # Unity leaves actuator components out of this, but records them
    alignment: Alignment  # as detected
    observations: tuple[NDArray[Any], ...]
    reward: NDArray[np.float32]
    done: NDArray[np.bool_]
    terminated: NDArray[np.bool_]  # done, and not merely interrupted
    forbidden: NDArray[np.bool_]  # [pairs, choices], or [pairs, 0] if nothing was ever masked
    continuous: NDArray[np.float32]
    discrete: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.reward)

    def steps(self) -> NDArray[np.int64]:
        """The pairs in which the agent decided. The next pair says what came of it."""
        return np.flatnonzero(~self.done[:-1])

    def episode_lengths(self) -> NDArray[np.int64]:
        """In steps. The recording may have begun or stopped within the first and the last."""
        return np.unique(self.done.cumsum()[self.steps()], return_counts=True)[1]


def demo_files(path: Path) -> list[Path]:
    """The file itself, or a folder's recordings in order of name."""
    try:
        if path.is_file():
            return [path]
        if not path.is_dir():
            require_short(path)
            start = "" if path.is_absolute() else f" Relative paths start from {Path.cwd()}."
            raise DemoError(f"There is no demonstration at {path}. Check the path.{start}")
        files = sorted(each for each in path.iterdir() if each.suffix == ".demo" and each.is_file())
    except OSError as error:
        raise DemoError(f"Cannot read {path}: {error.strerror}.") from error
    if not files:
        raise DemoError(f"The folder {path} holds no .demo file. Subfolders are not searched.")
    return files


def read_demo(path: Path, layout: ImageLayout = "auto") -> Recording:
    try:
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            header = _read_header(path, file.read(_HEADER_REACH))  # before a huge file is read
            file.seek(HEADER_BYTES)
            return _decode(path, header, file.read(), layout)
    except OSError as error:
        require_short(path)
        raise DemoError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError:
        raise DemoError(f"{path} does not fit in memory. Record fewer steps.") from None
    except ProtocolError as error:
        raise DemoError(f"{path} is damaged, or is not a demonstration: {error}.") from error


def _decode(path: Path, header: Any, body: bytes, layout: ImageLayout) -> Recording:
    brain, records, actions = _split(path, header.steps, body)
    declared = read_action_spec(brain)
    choices = max(len(parse(Mask, record).forbidden) for record in records)
    layout = "chw" if header.name == WRITER else layout
    decoder = RecordDecoder(
        _joined(records[:1]), ActionSpec(0, (choices,)), _UNKNOWN_PACKAGE, layout
    )
    sensors, widths = decoder.spec.sensors, _action_widths(actions)
    row_bytes = sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in sensors)
    _check_size(path, len(records) * (row_bytes + choices + 8 * sum(widths)))
    continuous, discrete = _action_columns(actions, widths, declared)

    observations = tuple(np.empty((len(records), *each.shape), each.dtype) for each in sensors)
    chunks, stride = [], max(1, min(_PAIRS_AT_ONCE, decoder.most_rows))
    for start in range(0, len(records), stride):
        chunk = decoder.decode(_joined(records[start : start + stride]))
        for whole, part in zip(observations, chunk.observations, strict=True):
            whole[start : start + stride] = part
        chunks.append(replace(chunk, observations=()))
    reward = np.concatenate([chunk.reward for chunk in chunks])
    floats = [
        values for values in (*observations, reward, continuous) if values.dtype == np.float32
    ]
    if not all(np.isfinite(values).all() for values in floats):
        raise DemoError(f"{path} holds NaN or infinity. Fix the game, and record it again.")
    if layout == "auto":
        _warn_of_guessed_layout(path, records[0])

    def flags(name: str, *shape: int) -> NDArray[np.bool_]:
        parts = [(getattr(chunk, name), (len(chunk.reward), *shape)) for chunk in chunks]
        return np.concatenate([np.zeros(size, np.bool_) if x is None else x for x, size in parts])

    done = flags("done")
    first, last = (parse(Action, actions[row]).ListFields() for row in (0, -1))
    return Recording(
        path=path,
        behavior=brain.brain_name.partition("?team=")[0],
        sensors=sensors,
        declared_actions=declared,
        # Where each action lies beside its observation, the last observation was never answered.
        alignment="same" if first and not last else "next",
        observations=observations,
        reward=reward,
        done=done,
        terminated=done & ~flags("interrupted"),
        forbidden=flags("forbidden", choices),
        continuous=continuous,
        discrete=discrete,
    )


def _read_header(path: Path, start: bytes) -> Any:
    if not start:
        raise DemoError(f"{path} is empty. Record it again.")
    first = next(_messages(start), None)
    if first is None:
        raise ProtocolError("it has no header")
    header = parse(Header, first)
    if not 0 <= header.api_version <= API_VERSION or header.steps < 0:
        raise ProtocolError(f"its header gives version {header.api_version}, {header.steps} steps")
    if header.steps > limits.DEMO_STEPS:
        raise DemoError(
            f"{path} counts {header.steps:,} steps, and the limit for one recording is "
            f"{limits.DEMO_STEPS:,}. Record fewer."
        )
    return header


def _split(path: Path, steps: int, body: bytes) -> tuple[Any, list[bytes], list[bytes]]:
    """The behavior's description, then each pair's record and action, still serialised."""
    messages = _messages(body)
    brain = next(messages, None)
    if not steps:
        if next(messages, None):
            raise DemoError(
                f"{path} was never closed, so its header counts no steps. Record it again, and "
                "leave Play mode or quit the game normally."
            )
        raise DemoError(f"{path} holds no steps. Record it again, with an agent that decides.")
    records: list[bytes] = []
    actions: list[bytes] = []
    for message in islice(messages, steps):  # Unity leaves a stray copy of the header after them
        pair = parse(Pair, message)
        if len(records) < 2 and (pair.bare_actions or pair.bare_id):
            raise DemoError(
                f"{path} has the layout of ML-Agents 0.10 and earlier, which is not supported. "
                "Record it again with a later release."
            )
        if not message:  # as in a file that a crash has left full of zeros
            raise ProtocolError(f"step {len(records)} is empty")
        records.append(pair.record)
        actions.append(pair.action)
    if len(records) < steps or brain is None:
        raise DemoError(
            f"{path} is cut off after {len(records)} of its {steps} steps. Copy or record it again."
        )
    return parse(schema.MESSAGES["BrainParameters"], brain), records, actions


def _messages(data: bytes) -> Iterator[bytes]:
    """Messages that each follow their length, for as long as they are whole."""
    at = 0
    while True:
        length = 0
        for place, byte in enumerate(data[at : at + _LONGEST_VARINT]):
            length |= (byte & 127) << 7 * place
            if byte < 128:
                break
        else:
            return
        at += place + 1 + length
        if at > len(data):
            return
        yield data[at - length : at]


def _action_widths(actions: Sequence[bytes]) -> list[int]:
    """The size of each of `_ACTION_FIELDS`. An empty one stands for zeros."""
    parsed = (parse(Action, action) for action in actions)
    shapes = {tuple(len(getattr(each, name)) for name in _ACTION_FIELDS) for each in parsed}
    widths = [set(sizes) - {0} for sizes in zip(*shapes, strict=True)]
    if any(len(sizes) > 1 for sizes in widths):
        raise ProtocolError("its actions differ in size")
    return [max(sizes, default=0) for sizes in widths]


def _action_columns(
    actions: Sequence[bytes], widths: Sequence[int], declared: ActionSpec
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    tables: dict[str, NDArray[Any]] = {
        name: np.zeros((len(actions), width), dtype)
        for (name, dtype), width in zip(_ACTION_FIELDS.items(), widths, strict=True)
    }
    for row, action in enumerate(actions):
        for field, given in parse(Action, action).ListFields():
            tables[field.name][row] = given[:]
    continuous, discrete, values = tables.values()
    if continuous.size or discrete.size:
        return continuous, discrete
    continuous, choices = np.hsplit(values, [declared.continuous])
    if not (np.abs(choices) < 2**31).all():
        raise ProtocolError("a discrete action is not a whole number")
    return continuous, choices.astype(np.int64)


def _joined(records: Sequence[bytes]) -> bytes:
    return bytes(Records(records=records).SerializeToString())


def _check_size(path: Path, size: int) -> None:
    if size > limits.DEMO_BYTES:
        raise DemoError(
            f"{path} needs {in_units(size)} of memory, and the limit for one recording is "
            f"{in_units(limits.DEMO_BYTES)}. Record fewer steps, or smaller images."
        )


def _warn_of_guessed_layout(path: Path, record: bytes) -> None:
    for each in parse(schema.MESSAGES["AgentInfo"], record).observations:
        is_channels_first = list(each.dimension_properties) == [1, 2, 2]
        if is_channels_first and each.compression_type != schema.PNG and each.shape[0] > 1:
            logger.warning(
                "%s does not say in which order %r stores its pixels. They are read as Unity's "
                "package writes them up to 4.0.0. For 4.0.1 or later, use --image-layout chw.",
                *(path, each.name),
            )
