"""Taking jobs to one station, and bringing their events and files back."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from tiltyard.cluster import PIECE_BYTES, Lost, RemoteObject
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import TiltyardError
from tiltyard.experiments.jobs import Event, Job, Logged, Outcome, Progress
from tiltyard.experiments.remote.folder_sync import Mirror
from tiltyard.experiments.remote.job_files import Luggage
from tiltyard.experiments.remote.node_worker import Stamp
from tiltyard.training.start.claim import FolderClaim
from tiltyard.training.start.filling_in import fill_in_settings
from tiltyard.training.start.starting_point import StartingPoint

_POLL_SECONDS = 0.1
_UPDATE_SECONDS = 0.5


@dataclass
class Order:
    job: Job
    is_stopped: threading.Event = field(default_factory=threading.Event)


class Courier:
    def __init__(self, station: RemoteObject, deliver: Callable[[Event], None]) -> None:
        self._station, self._deliver = station, deliver
        self._sent: dict[str, Stamp] = {}  # so that a search sends its demonstrations only once
        self.is_usable = True

    def carry(self, order: Order) -> Outcome:
        """See a job through. Its other events go to `deliver` meanwhile."""
        job = order.job
        self.is_usable = False  # after any failure here, its worker may still be running the job
        try:
            with job.folder.locked():
                outcome = self._carry(order)
        except Lost as lost:
            return Outcome(job.name, "lost", error=str(lost))
        except TiltyardError as error:
            return Outcome(job.name, "failed", error=str(error))
        except OSError as error:
            return Outcome(job.name, "failed", error=f"Its files cannot be copied: {error}.")
        self.is_usable = True
        return outcome

    def _carry(self, order: Order) -> Outcome:
        # The node sees only what it is sent, so whether the folder may be used is judged here.
        settings = fill_in_settings(Settings.model_validate(order.job.settings))
        claim = FolderClaim(StartingPoint(settings))
        luggage = Luggage(order.job, resumes=settings.checkpoint_settings.resume)
        for name, path in luggage.files.items():
            if order.is_stopped.is_set():
                break
            self._send(name, path)
        mirror = Mirror(self._station, luggage, order.job.folder, claim)
        outcome = Outcome(order.job.name, "stopped")
        if not order.is_stopped.is_set():
            self._station.call("start", luggage.job)
            outcome = self._follow(order, luggage, mirror)
        self._station.send("discard", str(luggage.run))
        self._sent = {
            name: stamp
            for name, stamp in self._sent.items()
            if not PurePosixPath(name).is_relative_to(luggage.run)
        }
        if outcome.error is None:
            return outcome
        error = f"On the Ray node {self._station.node}: {luggage.restored(outcome.error)}"
        return replace(outcome, error=error)

    def _send(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            if self._sent.get(name) != (stamp := Stamp.of(os.fstat(file.fileno()))):
                self._station.call("write", name, file.read(PIECE_BYTES), True)
                while piece := file.read(PIECE_BYTES):
                    self._station.call("write", name, piece, False)
                self._sent[name] = stamp

    def _follow(self, order: Order, luggage: Luggage, mirror: Mirror) -> Outcome:
        next_update, was_stopped = 0.0, False
        while True:
            if order.is_stopped.is_set() and not was_stopped:
                self._station.send("stop")
                was_stopped = True
            for event in self._station.call("events", _POLL_SECONDS):
                if isinstance(event, Outcome):
                    mirror.update(may_begin=event.state != "failed")
                    return event
                if isinstance(event, Logged):
                    event = replace(event, text=luggage.restored(event.text))
                # Once it has begun, a lost job is resumed, so an earlier run must be gone.
                elif isinstance(event, Progress) and event.has_begun and not mirror.has_begun:
                    mirror.update(may_begin=True)
                self._deliver(event)
            if time.monotonic() >= next_update:
                mirror.update()
                next_update = time.monotonic() + _UPDATE_SECONDS
