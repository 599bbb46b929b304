"""Changing files so that a crash, or a program that has one open, never leaves a mixture."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from tiltyard.errors import RunError
from tiltyard.runs import in_use
from tiltyard.runs.in_use import FileInUse, current_backlog, newest, pending, retry
from tiltyard.system.paths import require_short

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes `path`'s place once it is whole and, if `durable`, on the disk.

    If `path` stays in use, the new file gets its `pending` name. That raises `FileInUse`, unless it
    is durable and the caller is `deferring`.
    """
    new = path.with_name(path.name + PARTIAL_SUFFIX)
    if backlog := current_backlog.get():
        backlog.cancel(path, pending(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as undo:
            undo.callback(_discard, new)
            with retry(lambda: new.open("wb"), None if new.is_file() else 0) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            source = _put_in_place(new, path, durable)
            undo.pop_all()
    except OSError as error:
        require_short(new)
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Files saved earlier are unharmed. "
            "Check the disk's free space and the folder's permissions."
        ) from error
    if source != path:
        if not (backlog and durable):
            raise FileInUse(in_use.not_replaced(path, source))
        backlog.add(path, source)


def write(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(content.encode("utf-8", "replace") if isinstance(content, str) else content)


def write_json(path: Path, data: Any) -> None:
    write(path, json.dumps(data, indent=4) + "\n")


def read(path: Path) -> bytes:
    """What was last written to `path`, even while another process is replacing it."""

    def attempt() -> bytes:
        with suppress(FileNotFoundError):  # a pending version may just have taken its place
            return newest(path).read_bytes()
        return path.read_bytes()

    return retry(attempt, in_use.BRIEF_SECONDS)


def delete(path: Path) -> None:
    backlog = current_backlog.get()
    if backlog:
        backlog.cancel(path)
    try:
        retry(lambda: path.unlink(missing_ok=True), 0 if backlog else None)
    except PermissionError:
        if not backlog:
            raise
        backlog.add(path, None)


def move(targets: Mapping[Path, Path]) -> None:
    """Move every file to its target, or none. When `deferring`, one in use is deleted later."""
    if backlog := current_backlog.get():
        backlog.cancel(*targets)  # its thread may just have put a pending one in place
        targets = {source: target for source, target in targets.items() if source.exists()}
    with ExitStack() as undo:
        for source, target in targets.items():
            undo.callback(_move_back, source, target)
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                _move(source, target)
            except OSError as error:
                if isinstance(error, PermissionError):
                    raise FileInUse(
                        f"{source} {in_use.CAUSE}, and cannot be moved to {target.parent}. "
                        "Nothing was moved. Close that program, and try again."
                    ) from error
                require_short(target)
                raise RunError(
                    f"Cannot move {source} to {target.parent}: {error.strerror}. Nothing was moved."
                ) from error
        undo.pop_all()
    for source in targets:  # those that were copied
        delete(source)


def _put_in_place(new: Path, path: Path, durable: bool) -> Path:
    """Returns the name that the new file has got."""
    if not durable:
        seconds = in_use.SHORT_SECONDS
    else:
        seconds = in_use.BRIEF_SECONDS if current_backlog.get() else in_use.LONG_SECONDS
    try:
        retry(partial(in_use.replace, new, path), 0 if path.is_dir() else seconds)
    except PermissionError:
        if path.is_dir():  # which Windows refuses with the same error
            raise
        with suppress(PermissionError):  # a scanner has the new file itself
            return new.replace(pending(path))
        return new
    return path


def _move(source: Path, target: Path) -> None:
    if not current_backlog.get():
        retry(partial(shutil.move, source, target))
        return
    try:
        source.replace(target)
    except OSError:  # it is in use, or its folder is a link to another disk
        retry(partial(shutil.copy2, source, target))


def _move_back(source: Path, target: Path) -> None:
    with suppress(OSError):
        if source.exists():
            target.unlink(missing_ok=True)
        else:
            retry(partial(shutil.move, target, source))
        os.removedirs(target.parent)  # as far as they are empty


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
