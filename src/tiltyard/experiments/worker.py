"""The process that runs jobs, one after another, so that torch is imported only once.

Jobs arrive on standard input and events leave on standard output, a line of JSON each. When its
input closes, as it does however the parent ends, it saves its run and exits.
"""

import json
import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from queue import SimpleQueue
from statistics import fmean
from typing import IO

from tiltyard.config.loading import load_settings
from tiltyard.console import errors_only
from tiltyard.errors import RunError, TiltyardError
from tiltyard.experiments.jobs import Event, Job, JobResult, Logged, Progress
from tiltyard.system.children import pipes_to_parent
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.launch import launch
from tiltyard.training.results import BehaviorResult

SAVE_SECONDS = 60  # for a run that was asked to stop
_LOCK_SECONDS = 20  # for the worker of a killed parent, which may still be saving this very run

_logger = logging.getLogger("tiltyard")


class _Forwarder(logging.Handler):
    """Sends a job's log to the parent, and keeps it beside the players' logs."""

    def __init__(self, job: Job, send: Callable[[Event], None]) -> None:
        super().__init__()
        self._job, self._send = job, send

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        self._send(Logged(self._job.name, record.levelno, text))
        path = self._job.folder.logs / "trainer.log"
        with suppress(OSError), path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"[{record.levelname}] {text}\n")


def run_job(job: Job, interrupts: Interrupts, send: Callable[[Event], None]) -> JobResult:
    def scored(results: Sequence[BehaviorResult]) -> list[BehaviorResult]:
        return [each for each in results if job.behavior in (None, each.name)]

    def score(results: Sequence[BehaviorResult]) -> float | None:
        scores = [each.score for each in scored(results) if each.score is not None]
        return fmean(scores) if scores and len(scores) == len(scored(results)) else None

    def on_progress(results: Sequence[BehaviorResult]) -> None:
        if shares := [each.steps / max(each.max_steps or 0, 1) for each in results]:
            has_begun = any(each.updates for each in results)
            send(Progress(job.name, min(*shares, 1.0), score(results), has_begun))

    _logger.handlers, _logger.propagate = [_Forwarder(job, send)], False
    try:
        with job.folder.locked(wait=_LOCK_SECONDS):
            pass
        with errors_only("tiltyard"):  # the parent has given the settings' warnings
            settings = load_settings(job.settings)
        _logger.setLevel(logging.DEBUG if settings.debug else logging.INFO)
        result = launch(settings, interrupts, on_progress)
        results = list(result.behaviors.values())
        if result.finished and not scored(results):
            names = ", ".join(result.behaviors)
            raise RunError(f"The game has no behavior {job.behavior!r} to score, only: {names}.")
    except TiltyardError as error:
        return JobResult(job.name, "failed", error=str(error))
    except Exception as error:  # most likely from an environment written in Python
        _logger.info("%s", traceback.format_exc())
        return JobResult(job.name, "failed", error=f"{type(error).__name__}: {error}")
    models = [each.model.name for each in results]
    end = JobResult(job.name, "finished", score(results), None, models)
    was_asked = interrupts.is_from_folder
    return end if result.finished else replace(end, state="stopped", was_asked=was_asked)


def serve(commands: IO[bytes], events: IO[bytes]) -> None:
    jobs: SimpleQueue[tuple[Job, Interrupts] | None] = SimpleQueue()
    sending = threading.Lock()

    def send(event: Event) -> None:
        with sending, suppress(OSError):  # the parent may be gone
            events.write(json.dumps([type(event).__name__, asdict(event)]).encode() + b"\n")
            events.flush()

    def listen() -> None:
        interrupts = Interrupts()
        for line in commands:
            if fields := json.loads(line):
                jobs.put((Job(**fields), interrupts := Interrupts()))
            else:
                interrupts.request()
        interrupts.request()
        jobs.put(None)
        time.sleep(SAVE_SECONDS)
        os._exit(1)  # the run is stuck, and nobody else is left to end it

    threading.Thread(target=listen, name="commands", daemon=True).start()
    while queued := jobs.get():
        send(run_job(*queued, send))


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # between runs there is nothing to stop
    serve(*pipes_to_parent())
    os._exit(0)  # everything is saved, and unloading torch would keep the parent waiting
