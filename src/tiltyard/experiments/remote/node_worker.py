"""A node's side of a job: a worker process, and the folder that it works in."""

import os
import shutil
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from tiltyard.cluster import PIECE_BYTES
from tiltyard.config.game_names import is_local
from tiltyard.envs.remote.builds import require_build
from tiltyard.experiments.jobs import Event, Job
from tiltyard.experiments.local import Worker
from tiltyard.runs.files import PARTIAL_SUFFIX
from tiltyard.system.scratch import Scratch


class FileVersion(NamedTuple):
    """Tells one version of a file from another."""

    written: int
    inode: int
    size: int

    @classmethod
    def of(cls, stat: os.stat_result) -> "FileVersion":
        return cls(stat.st_mtime_ns, stat.st_ino, stat.st_size)


class NodeWorker:
    """The Ray actor that runs jobs. File names are POSIX paths within its scratch folder."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._worker: Worker | None = None

    def prepare(self, variables: dict[str, str]) -> None:
        """Have a worker ready, which loads while the job's files arrive."""
        if self._worker and not self._worker.is_alive:
            self._worker.close()
            self._worker = None
        self._worker = self._worker or Worker(self._events.put, variables, str(self._scratch.path))

    def start(self, job: Job) -> None:
        assert self._worker
        if not is_local(build := job.settings["env_settings"]["env_path"]):
            require_build(build)
        self._worker.start(job)

    def stop(self) -> None:
        assert self._worker
        self._worker.stop()

    def events(self, seconds: float) -> list[Event]:
        """Take all queued events, waiting up to `seconds` for the first."""
        events = []
        with suppress(Empty):
            events.append(self._events.get(timeout=seconds))
            while True:
                events.append(self._events.get_nowait())
        return events

    def write(self, name: str, piece: bytes, is_first: bool) -> None:
        path = self._scratch.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if is_first else "ab") as file:
            file.write(piece)

    def read(self, name: str, offset: int) -> tuple[FileVersion, bytes] | None:
        """Read one piece. The file is reopened each time, as Windows cannot replace open files."""
        with suppress(FileNotFoundError), (self._scratch.path / name).open("rb") as file:
            version = FileVersion.of(os.fstat(file.fileno()))
            file.seek(offset)
            return version, file.read(min(max(version.size - offset, 0), PIECE_BYTES))
        return None

    def listing(self, folder: str) -> dict[str, FileVersion]:
        """A run's files, by their paths within it."""
        run, versions = self._scratch.path / folder, {}
        for path in run.rglob("*"):
            # A replay buffer's mapped file has no suffix, and only Windows shows it.
            if path.suffix not in ("", ".lock", PARTIAL_SUFFIX) and path.is_file():
                with suppress(FileNotFoundError):  # pruned just now
                    versions[path.relative_to(run).as_posix()] = FileVersion.of(path.stat())
        return versions

    def discard(self, folder: str) -> None:
        shutil.rmtree(self._scratch.path / folder, ignore_errors=True)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._scratch.remove()
