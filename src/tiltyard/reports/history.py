"""What a behavior's event files say, ours or ML-Agents', as one unbroken history."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from tensorboard.compat.proto import event_pb2
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

EVENT_FILES = "events.out.tfevents.*"

Numbers = NDArray[np.float64]

_HEADER = struct.Struct("<QI")  # a record's length, and that number's checksum
# Where a header may begin: a length under 16 MB, its checksum, and the tag of an event's time.
_SMALL_LENGTH = re.compile(rb"(?=...\0{5}....\x09)", re.DOTALL)
_checksum = lru_cache(maxsize=4096)(masked_crc32c)
_FOOTER_BYTES = 4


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

    rows: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for step, seconds, values in summaries:
        for tag, value in values.items():
            rows[tag].append((step, seconds, value))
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


def _join(events: Iterable[Any]) -> list[_Summary]:
    """Put the sessions end to end, on a clock that runs only while one of them does."""
    summaries: list[_Summary] = []
    started = earlier_seconds = 0.0
    is_joined = False
    for event in events:
        values = {
            each.tag: each.simple_value
            for each in event.summary.value
            if each.HasField("simple_value")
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
