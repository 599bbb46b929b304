"""Sending jobs to one `NodeWorker`, and fetching their events and files."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from tiltyard.cluster import PIECE_BYTES, Lost, RemoteObject
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import TiltyardError
from tiltyard.experiments.jobs import Event, Job, JobResult, Logged, Progress
from tiltyard.experiments.remote.folder_sync import FolderSync
from tiltyard.experiments.remote.job_files import JobFiles
from tiltyard.experiments.remote.node_worker import FileVersion
from tiltyard.runs.in_use import deferring
from tiltyard.training.start.claim import FolderClaim
from tiltyard.training.start.filling_in import fill_in_settings
from tiltyard.training.start.starting_point import StartingPoint

_POLL_SECONDS = 0.1
_UPDATE_SECONDS = 0.5


@dataclass
class QueuedJob:
    job: Job
    is_stopped: threading.Event = field(default_factory=threading.Event)


class NodeClient:
    def __init__(self, worker: RemoteObject, deliver: Callable[[Event], None]) -> None:
        self._worker, self._deliver = worker, deliver
        self._sent: dict[str, FileVersion] = {}  # so that a search sends its demos only once
        self.is_usable = True

    def run(self, queued: QueuedJob) -> JobResult:
        """Run a job on the node and return its result. Its other events go to `deliver`."""
        job = queued.job
        self.is_usable = False  # after any failure here, its worker may still be running the job
        try:
            with job.folder.locked(), deferring():
                job.folder.catch_up()
                result = self._run(queued)
        except Lost as lost:
            return JobResult(job.name, "lost", error=str(lost))
        except TiltyardError as error:
            return JobResult(job.name, "failed", error=str(error))
        except OSError as error:
            return JobResult(job.name, "failed", error=f"Its files cannot be copied: {error}.")
        self.is_usable = True
        return result

    def _run(self, queued: QueuedJob) -> JobResult:
        # The node sees only what it is sent, so whether the folder may be used is judged here.
        settings = fill_in_settings(Settings.model_validate(queued.job.settings))
        claim = FolderClaim(StartingPoint(settings))
        job_files = JobFiles(queued.job, resumes=settings.checkpoint_settings.resume)
        for name, path in job_files.files.items():
            if queued.is_stopped.is_set():
                break
            self._send(name, path)
        sync = FolderSync(self._worker, job_files, queued.job.folder, claim)
        result = JobResult(queued.job.name, "stopped")
        if not queued.is_stopped.is_set():
            self._worker.call("start", job_files.job)
            result = self._follow(queued, job_files, sync)
        self._worker.send("discard", str(job_files.run))
        self._sent = {
            name: version
            for name, version in self._sent.items()
            if not PurePosixPath(name).is_relative_to(job_files.run)
        }
        if result.error is None:
            return result
        error = f"On the Ray node {self._worker.node}: {job_files.restored(result.error)}"
        return replace(result, error=error)

    def _send(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            if self._sent.get(name) != (version := FileVersion.of(os.fstat(file.fileno()))):
                self._worker.call("write", name, file.read(PIECE_BYTES), True)
                while piece := file.read(PIECE_BYTES):
                    self._worker.call("write", name, piece, False)
                self._sent[name] = version

    def _follow(self, queued: QueuedJob, job_files: JobFiles, sync: FolderSync) -> JobResult:
        next_update, was_stopped = 0.0, False
        while True:
            if queued.is_stopped.is_set() and not was_stopped:
                self._worker.send("stop")
                was_stopped = True
            for event in self._worker.call("events", _POLL_SECONDS):
                if isinstance(event, JobResult):
                    if event.state != "failed":
                        sync.begin()
                    sync.update()
                    return event
                if isinstance(event, Logged):
                    event = replace(event, text=job_files.restored(event.text))
                # Once it has begun, a lost job is resumed, and until then it starts again. So the
                # event must follow the earlier run's removal, and precede the first checkpoint.
                elif isinstance(event, Progress) and event.has_begun and not sync.has_begun:
                    sync.begin()
                    next_update = 0.0
                self._deliver(event)
            if time.monotonic() >= next_update:
                sync.update()
                next_update = time.monotonic() + _UPDATE_SECONDS
