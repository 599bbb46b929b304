"""Keeping a run's folder on this machine up with the one on its node."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from tiltyard.cluster import RemoteObject
from tiltyard.errors import RunError
from tiltyard.experiments.remote.job_files import Luggage, is_inside
from tiltyard.experiments.remote.node_worker import Stamp
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder
from tiltyard.training.start.claim import FolderClaim


class _Changed(Exception):
    """The run replaced or deleted a file that was on its way here."""


class Mirror:
    """Made before the job starts. Until the run has begun, it brings back nothing but logs."""

    def __init__(
        self, station: RemoteObject, luggage: Luggage, run: RunFolder, claim: FolderClaim
    ) -> None:
        self._station, self._luggage, self._run, self._claim = station, luggage, run, claim
        self._known = self._listing()

    @property
    def has_begun(self) -> bool:
        return self._claim.is_held

    def update(self, *, may_begin: bool = False) -> None:
        """`may_begin` says that the run has made an update, or has ended without failing."""
        listing = self._listing()
        name = self._run.configuration.name  # the first thing that a run writes
        if may_begin and listing.get(name) != self._known.get(name):
            self._claim.take()
        is_whole = self.has_begun
        # In the order of writing, so that an update cut short leaves what a kill would have.
        for name in sorted(listing, key=listing.__getitem__):
            if listing[name] != self._known.get(name) and (self.has_begun or _is_log(name)):
                try:
                    self._fetch(name)
                except _Changed:
                    is_whole = False
        # Old checkpoints go only once the newer ones are here.
        for name in self._known.keys() - listing.keys() if is_whole else ():
            with suppress(OSError):  # open in another program, on Windows: next time, then
                self._path(name).unlink(missing_ok=True)
                del self._known[name]
        if is_whole:
            self._claim.after_save()

    def _listing(self) -> dict[str, Stamp]:
        return dict(self._station.call("listing", str(self._luggage.run)))

    def _path(self, name: str) -> Path:
        path = self._run.path / name
        if not (is_inside(name) and path.resolve().is_relative_to(self._run.path.resolve())):
            raise RunError(f"The Ray node's file {name!r} would land outside {self._run.path}.")
        return path

    def _fetch(self, name: str) -> None:
        path, known = self._path(name), self._known.get(name)
        if known and _grows(name) and path.is_file() and path.stat().st_size == known.size:
            stamp, pieces = self._read(name, known.size)
            if stamp.inode == known.inode and stamp.size >= known.size:
                with path.open("ab") as file:
                    file.writelines(pieces)
                self._known[name] = stamp
                return
        stamp, pieces = self._read(name, 0)
        if path == self._run.configuration:
            files.write(path, self._luggage.restored_configuration(b"".join(pieces)))
        elif path == self._run.status:
            files.write(path, self._luggage.restored_status(b"".join(pieces)))
        else:
            with files.replacing(path) as file:
                file.writelines(pieces)
        self._known[name] = stamp

    def _read(self, name: str, start: int) -> tuple[Stamp, Iterator[bytes]]:
        """The file as it is now, from `start`."""

        def read(offset: int) -> tuple[Stamp, bytes]:
            if found := self._station.call("read", str(self._luggage.run / name), offset):
                return found[0], found[1]
            raise _Changed

        def pieces(piece: bytes) -> Iterator[bytes]:
            yield piece
            offset = start
            while (offset := offset + len(piece)) < stamp.size:
                now, piece = read(offset)
                has_grown = _grows(name) and now.inode == stamp.inode and now.size >= stamp.size
                if now != stamp and not has_grown:
                    raise _Changed
                yield piece[: stamp.size - offset]

        stamp, first = read(start)
        return stamp, pieces(first)


def _is_log(name: str) -> bool:
    return name.endswith(".log")


def _grows(name: str) -> bool:
    """Whether it is added to. Every other file is replaced whole."""
    return _is_log(name) or PurePosixPath(name).name.startswith("events.out.tfevents.")
