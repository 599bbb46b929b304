"""TensorBoard event files."""

import io
import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto import event_pb2, summary_pb2, tensor_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from tiltyard.runs.naming import unused
from tiltyard.runs.record import EVENTS
from tiltyard.runs.reporting.statistics import StatValue

logger = logging.getLogger(__name__)

EARLY_POINTS = "tiltyard"  # the name of a plug-in that TensorBoard lacks, so it does not show them
_BINS = 30


class EventFile:
    """Summaries are rare, so each is appended at once: there is no thread, and nothing to close.

    Events wait in memory until `open`, and for as long as the disk is full.
    """

    def __init__(self, folder: Path, first_step: int) -> None:
        name = f"{EVENTS}{int(time.time())}.tiltyard.{os.getpid()}"
        self._path = unused(folder / name)  # --force may be waiting to delete an earlier one
        self._waiting, self._is_open = io.BytesIO(), False
        self._append(file_version="brain.Event:2")
        # Tells TensorBoard to drop what a killed run logged after its last checkpoint. Twice, since
        # its Python loader ignores the first START in a folder, and ML-Agents' files have none.
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        for _ in range(2):
            self._append(step=first_step + 1, session_log=restart)

    def open(self) -> None:
        self._is_open = True
        self._flush()

    def add_figures(self, step: int, figures: Mapping[str, StatValue], when: float) -> None:
        summary = summary_pb2.Summary()
        for tag, figure in figures.items():
            summary.value.add(tag=tag, simple_value=figure.value)
            values = np.array(figure.values)
            if len(values := values[np.isfinite(values)]):
                summary.value.add(tag=f"{tag}_hist", histo=_histogram(values))
        self._append(step=step, summary=summary, wall_time=when)

    def add_early_points(self, step: int, values: Mapping[str, float], when: float) -> None:
        summary = summary_pb2.Summary()
        for tag, number in values.items():
            tensor = tensor_pb2.TensorProto(dtype=types_pb2.DT_FLOAT, float_val=[number])
            value = summary.value.add(tag=f"{EARLY_POINTS}/{tag}", tensor=tensor)
            value.metadata.plugin_data.plugin_name = EARLY_POINTS
        self._append(step=step, summary=summary, wall_time=when)

    def add_text(self, step: int, tag: str, text: str) -> None:
        summary = summary_pb2.Summary()
        tensor = tensor_pb2.TensorProto(dtype=types_pb2.DT_STRING, string_val=[text.encode()])
        tensor.tensor_shape.dim.add(size=1)
        value = summary.value.add(tag=f"{tag}/text_summary", tensor=tensor)
        value.metadata.plugin_data.plugin_name = "text"
        self._append(step=step, summary=summary)

    def _append(self, **fields: Any) -> None:
        event = event_pb2.Event(**{"wall_time": time.time()} | fields)
        RecordWriter(self._waiting).write(event.SerializeToString())
        if self._is_open:
            self._flush()

    def _flush(self) -> None:
        size = None
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                size = file.tell()
                file.write(self._waiting.getvalue())
            self._waiting = io.BytesIO()
        except OSError as error:  # charts are not worth a run
            logger.warning("Cannot write %s: %s.", self._path, error.strerror)
            if size is not None:
                with suppress(OSError):  # readers stop at half a record
                    os.truncate(self._path, size)


def _histogram(values: np.ndarray[Any, Any]) -> Any:
    # Given as edges, since NumPy refuses to split a range of a few rounding errors into bins.
    edges = np.linspace(values.min(), values.max(), _BINS + 1)
    counts, _ = np.histogram(values, edges)
    return summary_pb2.HistogramProto(
        min=edges[0],
        max=edges[-1],
        num=len(values),
        sum=values.sum(),
        sum_squares=values @ values,
        bucket_limit=edges[1:].tolist(),
        bucket=counts.tolist(),
    )
