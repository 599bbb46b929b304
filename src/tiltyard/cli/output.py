"""What a program does when its output cannot be written."""

import errno
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import wraps
from typing import IO, Any, ParamSpec

Arguments = ParamSpec("Arguments")

# A closed pipe, a closed terminal, and a closed pipe on Windows: the reader chose to leave.
_NO_READER = (errno.EPIPE, errno.EIO, errno.EINVAL)


def guarding_output(main: Callable[Arguments, int]) -> Callable[Arguments, int]:
    """Wrap a program's `main`, so that lost output stops no work but makes the exit status 1."""

    @wraps(main)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> int:
        _open_closed_streams()
        out: Any = _Guarded(sys.stdout, {})
        err: Any = _Guarded(sys.stderr, {})
        try:
            with redirect_stdout(out), redirect_stderr(err):
                status = main(*args, **kwargs)
        except SystemExit as stop:  # from argparse, as after --help
            lost = _finish(out, err)
            raise SystemExit(stop.code or lost) from None
        lost = _finish(out, err)
        return status or lost

    return guarded


class _Guarded:
    """A stream that notes its failures instead of raising them."""

    def __init__(self, stream: IO[Any], failures: dict[int | None, str | None]) -> None:
        self._stream = stream
        self.failures = failures

    def write(self, content: str | bytes) -> int:
        self._attempt(self._stream.write, content)
        return len(content)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._stream, name)
        return _Guarded(value, self.failures) if name == "buffer" else value

    def _attempt(self, action: Callable[..., object], *args: object) -> None:
        try:
            action(*args)
        except OSError as error:
            self.failures[error.errno] = error.strerror


def _finish(out: _Guarded, err: _Guarded) -> int:
    """Flush both streams. Returns 1 if any output was lost, and otherwise 0."""
    out.flush()
    err.flush()
    lost = [why for code, why in (out.failures | err.failures).items() if code not in _NO_READER]
    if lost:
        print(
            f"[ERROR] Cannot write the output: {lost[0]}. Send it elsewhere.", file=err, flush=True
        )
    for stream in (out, err):
        if stream.failures:  # or Python's own last flush would fail, and change the exit status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return int(bool(lost))


def _open_closed_streams() -> None:
    """Point closed streams (`>&-`) at the null device, or the next file opened gets the output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            number = os.open(os.devnull, os.O_RDWR)  # the lowest that is free
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, mode, encoding="utf-8", errors="replace"))
