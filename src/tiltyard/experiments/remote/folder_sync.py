"""Copying a run's files from its node to its folder on this machine, as they change."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from tiltyard.cluster import RemoteObject
from tiltyard.errors import RunError
from tiltyard.experiments.remote.job_files import JobFiles, is_inside
from tiltyard.experiments.remote.node_worker import FileVersion
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import retry
from tiltyard.runs.record import EVENTS, LOGS, STATUS, is_behavior, listed_checkpoints, read_status
from tiltyard.runs.steering.state import STATE_FILE
from tiltyard.training.start.claim import FolderClaim

_STATUS = f"{LOGS}/{STATUS}"


class _Changed(Exception):
    """The run replaced or deleted a file that was on its way here."""


class FolderSync:
    """Copies a run's files here, but only logs until it has begun. Create it before the job."""

    def __init__(
        self, worker: RemoteObject, job_files: JobFiles, run: RunFolder, claim: FolderClaim
    ) -> None:
        self._worker, self._job_files, self._run, self._claim = worker, job_files, run, claim
        self._known = self._listing()

    @property
    def has_begun(self) -> bool:
        return self._claim.is_held

    def begin(self) -> None:
        """Take the folder from any earlier run. For a run that made an update, or ended well."""
        name = self._run.configuration.name  # the first thing that a run writes
        if self._listing().get(name) != self._known.get(name):
            self._claim.take()

    def update(self) -> None:
        """Fetch what changed, so that an update cut short leaves what a kill would have.

        The status says which checkpoints are the run's own, and tells readers what there is to see.
        So it lists new checkpoints before they come, and all the rest of it comes last.
        """
        listing = self._listing()
        changed = [name for name in listing if listing[name] != self._known.get(name)]
        # Logs and charts first, since their time of writing is only that of their last line.
        changed.sort(key=lambda name: (not _grows(name), listing[name]))
        if not self.has_begun:
            self._fetch_all(filter(_is_log, changed))
            return
        status, is_whole = None, True
        if _STATUS in changed:
            changed.remove(_STATUS)
            with suppress(_Changed):
                version, pieces = self._read(_STATUS, 0)
                text = self._job_files.restored_status(b"".join(pieces))
                self._list_checkpoints(json.loads(text))
                status = text if version == listing[_STATUS] else None
            is_whole = status is not None
        if not (self._fetch_all(changed) and is_whole):
            return
        # Old checkpoints go only once the newer ones are here.
        for name in self._known.keys() - listing.keys():
            with suppress(OSError):  # open in another program, on Windows: next time, then
                self._path(name).unlink(missing_ok=True)
                del self._known[name]
        if status:
            files.write(self._run.status, status)
            self._known[_STATUS] = listing[_STATUS]
        self._claim.after_save()

    def _list_checkpoints(self, there: dict[str, dict[str, Any]]) -> None:
        """Add the checkpoints of the node's status to those of the status here."""
        here = read_status(self._run.status)
        for name, entry in there.items():
            if is_behavior(entry):
                own = here.setdefault(name, {"is_trained": False})
                both = listed_checkpoints(own) + listed_checkpoints(entry)
                own["checkpoints"] = list({each.get("steps"): each for each in both}.values())
        files.write_json(self._run.status, here)

    def _fetch_all(self, names: Iterable[str]) -> bool:
        """Returns whether all of them arrived."""
        is_whole = True
        for name in names:
            try:
                self._fetch(name)
            except _Changed:
                is_whole = False
        return is_whole

    def _listing(self) -> dict[str, FileVersion]:
        return dict(self._worker.call("listing", str(self._job_files.run)))

    def _path(self, name: str) -> Path:
        path = self._run.path / name
        if not (is_inside(name) and path.resolve().is_relative_to(self._run.path.resolve())):
            raise RunError(f"The Ray node's file {name!r} would land outside {self._run.path}.")
        return path

    def _fetch(self, name: str) -> None:
        path, known = self._path(name), self._known.get(name)
        if known and _grows(name) and path.is_file() and path.stat().st_size == known.size:
            version, pieces = self._read(name, known.size)
            if version.inode == known.inode and version.size >= known.size:
                with retry(lambda: path.open("ab")) as file:
                    file.writelines(pieces)
                self._known[name] = version
                return
        version, pieces = self._read(name, 0)
        if path == self._run.configuration:
            files.write(path, self._job_files.restored_configuration(b"".join(pieces)))
        elif path == self._run.logs / STATE_FILE:
            state = json.loads(b"".join(pieces)) | {"is_copy": True}
            files.write(path, json.dumps(state, indent=2), durable=False)
        else:
            with files.replacing(path) as file:
                file.writelines(pieces)
        self._known[name] = version

    def _read(self, name: str, start: int) -> tuple[FileVersion, Iterator[bytes]]:
        """The file's current version, and its content from byte `start`, in pieces."""

        def read(offset: int) -> tuple[FileVersion, bytes]:
            if found := self._worker.call("read", str(self._job_files.run / name), offset):
                return found[0], found[1]
            raise _Changed

        def pieces(piece: bytes) -> Iterator[bytes]:
            yield piece
            offset = start
            while (offset := offset + len(piece)) < version.size:
                now, piece = read(offset)
                has_grown = _grows(name) and now.inode == version.inode and now.size >= version.size
                if now != version and not has_grown:
                    raise _Changed
                yield piece[: version.size - offset]

        version, first = read(start)
        return version, pieces(first)


def _is_log(name: str) -> bool:
    return name.endswith(".log")


def _grows(name: str) -> bool:
    """Whether the run appends to this file. Every other file is replaced whole."""
    return _is_log(name) or PurePosixPath(name).name.startswith(EVENTS)
