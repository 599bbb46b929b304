"""What a behavior's event files say, ours or ML-Agents', as one unbroken history."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from tensorboard.compat.proto import event_pb2
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

from tiltyard.runs.record import EVENTS
from tiltyard.runs.reporting.events import EARLY_POINTS
from tiltyard.runs.reporting.statistics import FEW_SUMMARIES

EVENT_FILES = f"{EVENTS}*"

Numbers = NDArray[np.float64]
_Point = tuple[float, float, float]  # a step, its seconds and a value

_HEADER = struct.Struct("<QI")  # a record's length, and that number's checksum
# Where a header may begin: a length under 16 MB, its checksum, and the tag of an event's time.
_SMALL_LENGTH = re.compile(rb"(?=...\0{5}....\x09)", re.DOTALL)
_checksum = lru_cache(maxsize=4096)(masked_crc32c)
_FOOTER_BYTES = 4
_EARLY, _EARLY_PARTS = f"{EARLY_POINTS}/", 20


@dataclass(frozen=True)
class Series:
    """One statistic. It has at least one value, and all are finite."""

    steps: Numbers
    seconds: Numbers
    values: Numbers


@dataclass(frozen=True)
class History:
    series: dict[str, Series]
    not_finite: list[str]
    """The statistics that were NaN or infinite at some point."""
    steps: int
    seconds: float
    """Training time up to the last summary, without pauses or work that a resume discarded."""


class _Summary(NamedTuple):
    step: int
    seconds: float
    values: dict[str, float]


def read_history(files: Iterable[Path]) -> History:
    sessions = [events for file in files if (events := list(_events(file)))]
    # Not by name: that has only whole seconds, and ML-Agents' and ours differ in form.
    sessions.sort(key=lambda events: events[0].wall_time)
    summaries = _join(chain.from_iterable(sessions))

    rows: dict[str, list[_Point]] = defaultdict(list)
    for step, seconds, values in summaries:
        for tag, value in values.items():
            rows[tag].append((step, seconds, value))
    for early in [tag for tag in rows if tag.startswith(_EARLY)]:
        points, tag = _evenly_spaced(rows.pop(early)), early.removeprefix(_EARLY)
        own = rows[tag]
        # Another trainer, or another summary_freq, may have left steps with no early points.
        if len(own) < min(FEW_SUMMARIES, len(points)):
            own[:] = [
                *(each for each in own if each[0] < points[0][0]),
                *points,
                *(each for before, each in pairwise(own) if before[0] >= points[-1][0]),
            ]
    series, not_finite = {}, []
    for tag, points in rows.items():
        table = np.array(points)
        finite = np.isfinite(table[:, 2])
        if finite.any():
            series[tag] = Series(*table[finite].T)
        if not finite.all():
            not_finite.append(tag)
    last = summaries[-1] if summaries else _Summary(0, 0.0, {})
    return History(series, not_finite, last.step, last.seconds)


def _evenly_spaced(points: list[_Point]) -> list[_Point]:
    """Early points are densest at the start. Merge them into equal parts of the run."""
    parts = groupby(points, lambda each: math.ceil(_EARLY_PARTS * each[0] / points[-1][0]))
    merged = (list(part) for _, part in parts)
    return [(*part[-1][:2], sum(each[2] for each in part) / len(part)) for part in merged]


def _join(events: Iterable[Any]) -> list[_Summary]:
    """Put the sessions end to end, on a clock that runs only while one of them does."""
    summaries: list[_Summary] = []
    started = earlier_seconds = 0.0
    is_joined = False
    for event in events:
        values = {
            each.tag: each.simple_value if is_simple else each.tensor.float_val[0]
            for each in event.summary.value
            if (is_simple := each.HasField("simple_value"))
            or (each.tag.startswith(_EARLY) and each.tensor.float_val)
        }
        if event.file_version:
            started, is_joined = event.wall_time, False
        elif event.session_log.status == event_pb2.SessionLog.START and not is_joined:
            earlier_seconds, is_joined = _seconds_at(summaries, event.step - 1), True
            _forget(summaries, event.step)
        elif values:
            if not is_joined:  # ML-Agents does not say where it resumed
                _forget(summaries, event.step)
                earlier_seconds, is_joined = summaries[-1].seconds if summaries else 0.0, True
            if summaries and summaries[-1].step == event.step:
                summaries[-1].values.update(values)
            else:
                seconds = earlier_seconds + event.wall_time - started
                floor = summaries[-1].seconds if summaries else 0.0  # clocks get set back
                summaries.append(_Summary(event.step, max(seconds, floor), values))
    return summaries


def _forget(summaries: list[_Summary], first_step: int) -> None:
    while summaries and summaries[-1].step >= first_step:
        summaries.pop()


def _seconds_at(summaries: list[_Summary], step: int) -> float:
    """Estimate the training time at `step`, which may lie between summaries or after the last."""
    steps = [0, *(each.step for each in summaries)]
    seconds = [0.0, *(each.seconds for each in summaries)]
    if step > steps[-1] > 0:
        return seconds[-1] * step / steps[-1]
    return float(np.interp(step, steps, seconds))


def _events(file: Path) -> Iterator[Any]:
    """Every whole record, including those after one that a full disk cut short.

    Only the headers' checksums are compared: in Python, the rest would take far longer.
    """
    content = file.read_bytes()
    starts = [m.start() for m in _SMALL_LENGTH.finditer(content) if _is_header(content, m.start())]
    for start, following in pairwise([*starts, len(content)]):
        end = start + _HEADER.size + _HEADER.unpack_from(content, start)[0]
        if end + _FOOTER_BYTES <= following:
            with suppress(DecodeError):
                yield event_pb2.Event.FromString(content[start + _HEADER.size : end])


def _is_header(content: bytes, start: int) -> bool:
    return bool(_HEADER.unpack_from(content, start)[1] == _checksum(content[start : start + 8]))
