"""Running jobs in processes on this machine."""

import json
import logging
import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from queue import Empty, SimpleQueue

from tiltyard.config.sections.experiments import ExperimentSettings
from tiltyard.experiments.jobs import Event, Job, JobResult, Logged, Progress
from tiltyard.experiments.worker import SAVE_SECONDS
from tiltyard.system.children import start_child
from tiltyard.system.machine import thread_limits, usable_cores

logger = logging.getLogger(__name__)

_EVENTS: dict[str, type[Event]] = {kind.__name__: kind for kind in (Logged, Progress, JobResult)}


class Worker:
    """A `tiltyard.experiments.worker` process. Its events go to `deliver`, on another thread."""

    def __init__(
        self,
        deliver: Callable[[Event], None],
        variables: Mapping[str, str],
        folder: str | None = None,
    ) -> None:
        self._deliver = deliver
        self._job: str | None = None
        self._lock = threading.Lock()
        self.is_alive = True
        self._process = start_child("tiltyard.experiments.worker", variables, folder)
        self._reader = threading.Thread(target=self._read, name="worker-events", daemon=True)
        self._reader.start()

    def start(self, job: Job) -> None:
        with self._lock:
            self._job = job.name
        self._send(asdict(job))
        self._report_loss()

    def stop(self) -> None:
        self._send(None)

    def request_exit(self) -> None:
        """Close the process's input, which makes it save its run and exit."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.request_exit()
        try:
            self._process.wait(SAVE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._reader.join(1)

    def _send(self, command: object) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # it has died, which its reader reports
            self._process.stdin.write(json.dumps(command).encode() + b"\n")
            self._process.stdin.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                with suppress(ValueError):  # cut short by a kill, or printed as Python started
                    kind, fields = json.loads(line)
                    event = _EVENTS[kind](**fields)
                    if isinstance(event, JobResult):
                        self._job = None
                    self._deliver(event)
        self._process.wait()
        self.is_alive = False
        self._report_loss()

    def _report_loss(self) -> None:
        with self._lock:
            if not self.is_alive and self._job is not None:
                error = f"Its process ended with code {self._process.returncode}."
                self._deliver(JobResult(self._job, "lost", error=error))
                self._job = None


class LocalExecutor:
    def __init__(self, settings: ExperimentSettings, usual_slots: int) -> None:
        self._gpus = _visible_gpus() if settings.multi_gpu else []
        self.slots = settings.jobs or max(usual_slots, len(self._gpus))
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._workers: dict[int, Worker] = {}

    def start(self, job: Job, slot: int) -> None:
        worker = self._workers.get(slot)
        if worker is None or not worker.is_alive:
            if worker:
                worker.close()
            worker = self._workers[slot] = Worker(self._events.put, self._variables(slot))
        worker.start(job)

    def stop(self, slot: int) -> None:
        self._workers[slot].stop()

    def poll(self, seconds: float) -> Event | None:
        try:
            return self._events.get(timeout=seconds)
        except Empty:
            return None

    def close(self) -> None:
        for worker in self._workers.values():
            worker.request_exit()
        for worker in self._workers.values():
            worker.close()

    def _variables(self, slot: int) -> dict[str, str]:
        variables = thread_limits(usable_cores() // self.slots)
        if self._gpus:
            variables["CUDA_VISIBLE_DEVICES"] = self._gpus[slot % len(self._gpus)]
        return variables


def _visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    if not count:
        logger.info("--multi-gpu has no effect, since torch sees no CUDA device.")
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]
