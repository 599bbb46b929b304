"""The `Executor` for a Ray cluster."""

import logging
import math
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue

from tiltyard.cluster import Cluster, Lost, RemoteObject
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError, RunError, TiltyardError
from tiltyard.experiments.jobs import Event, Job, JobResult
from tiltyard.experiments.remote.node_client import NodeClient, QueuedJob
from tiltyard.experiments.remote.node_worker import NodeWorker
from tiltyard.experiments.worker import SAVE_SECONDS
from tiltyard.system.machine import thread_limits

logger = logging.getLogger(__name__)

_MOST_IDLE_LOSSES = 5
_COUNT_SECONDS = 2  # between looks at whether the cluster has grown


class RayExecutor:
    """Runs jobs on Ray. Each `NodeWorker` has a thread here, which takes jobs from one queue.

    A slot is not tied to a worker, so when nodes are lost their jobs take turns on the others.
    Unless --jobs says otherwise, there is always a slot more than there is room for, since a
    cluster grows only while something waits.
    """

    def __init__(self, settings: Settings, usual_slots: int) -> None:
        wanted = settings.experiment_settings
        if settings.env_settings.env_path is None:
            raise ConfigError("The Editor cannot run on a Ray cluster. Name a build with --env.")
        self._cluster = Cluster(settings)
        room = self._cluster.room()
        self.slots = wanted.jobs or max(usual_slots, room + 1)
        self._next_count = math.inf if wanted.jobs else 0.0
        if room:
            message = "The Ray cluster has room for %d at once, with %s."
            logger.info(message, room, self._cluster.request)
        if wanted.multi_gpu:
            logger.info("--multi-gpu has no effect with --ray, where --ray-gpus hands out GPUs.")
        self._variables = thread_limits(math.floor(wanted.ray_cpus))
        if not wanted.ray_gpus:  # they may be promised to others
            self._variables["CUDA_VISIBLE_DEVICES"] = ""
        self._events: SimpleQueue[Event | Exception] = SimpleQueue()
        self._by_slot: dict[int, QueuedJob] = {}  # by slot
        self._waiting: deque[QueuedJob] = deque()
        self._change = threading.Condition()  # in `_waiting`, or in `_is_closed`
        self._is_closed = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, job: Job, slot: int) -> None:
        self._by_slot[slot] = QueuedJob(job)
        self._queue(self._by_slot[slot])
        if len(self._threads) < len(self._by_slot):
            self._threads.append(threading.Thread(target=self._work, name="ray-jobs", daemon=True))
            self._threads[-1].start()

    def stop(self, slot: int) -> None:
        queued = self._by_slot[slot]
        queued.is_stopped.set()
        with self._change:
            if queued in self._waiting:
                self._waiting.remove(queued)
                self._events.put(JobResult(queued.job.name, "stopped"))

    def poll(self, seconds: float) -> Event | None:
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + _COUNT_SECONDS
            self.slots = max(self.slots, self._cluster.room() + 1)
        try:
            event = self._events.get(timeout=seconds)
        except Empty:
            return None
        if isinstance(event, Exception):
            raise event
        return event

    def close(self) -> None:
        for slot in self._by_slot:
            self.stop(slot)
        with self._change:
            self._is_closed.set()
            self._change.notify_all()
        deadline = time.monotonic() + SAVE_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        self._cluster.close()

    def _work(self) -> None:
        """Keep one `NodeWorker` busy, and replace it when it is lost."""
        losses = 0  # in a row, of workers that had no job
        try:
            while not self._is_closed.is_set():
                try:
                    self._serve(self._cluster.place(NodeWorker, self._is_closed))
                    losses = 0
                except Lost as lost:
                    if (losses := losses + 1) >= _MOST_IDLE_LOSSES:
                        raise RunError(
                            "Ray's actors keep dying before they get a job. Look for the cause in "
                            "Ray's logs on the nodes, and resume."
                        ) from lost
        except Exception as error:  # such as a cluster with no nodes left
            self._events.put(error)

    def _serve(self, worker: RemoteObject) -> None:
        client = NodeClient(worker, self._events.put)
        try:
            while client.is_usable and (queued := self._next_job()):
                try:
                    worker.call("prepare", self._variables)
                except Lost:  # while it was idle, which should not count against the job
                    self._queue(queued)
                    raise
                self._events.put(client.run(queued))
            with suppress(Lost, TiltyardError):
                worker.call("close")
        finally:
            worker.kill()

    def _queue(self, queued: QueuedJob) -> None:
        with self._change:
            self._waiting.append(queued)
            self._change.notify()

    def _next_job(self) -> QueuedJob | None:
        with self._change:
            self._change.wait_for(lambda: self._waiting or self._is_closed.is_set())
            return None if self._is_closed.is_set() else self._waiting.popleft()
