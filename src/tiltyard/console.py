"""Log messages on standard output, in ML-Agents' format."""

import logging
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO, cast

_PLAIN = "[%(levelname)s] %(message)s"
_DETAILED = "%(asctime)s %(levelname)s [%(filename)s:%(lineno)d] %(message)s"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_logger = logging.getLogger("tiltyard")


def printable(text: str) -> str:
    """Names come from games and files, and must neither steer the terminal nor fail to encode."""
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def in_units(size: int) -> str:
    """A number of bytes, for a message."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{max(size / 2**20, 0.1):,.1f} MiB"


class _Output:
    """Standard output, except that a closed terminal or pipe never stops a run."""

    def write(self, text: str) -> None:
        with suppress(OSError):
            print(text, end="", flush=True)

    def flush(self) -> None:
        """Every write is flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stdout, name)


class Terminal(logging.Handler):
    """Prints above the live display, if there is one."""

    def __init__(self) -> None:
        from rich.console import Console  # here, since `printable` is needed sooner than rich

        super().__init__()
        self.screen = Console(file=cast(TextIO, _Output()))
        self.setFormatter(logging.Formatter(_PLAIN))

    def show_detail(self) -> None:
        _logger.setLevel(logging.DEBUG)
        self.setFormatter(logging.Formatter(_DETAILED, "%Y-%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(self.format(record))
        if self.screen.is_interactive:
            self.screen.out(text, highlight=False)
        else:  # rich would turn the tabs that scripts look for into spaces
            self.screen.file.write(f"{text}\n")


@contextmanager
def errors_only(logger_name: str) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def console(debug: bool = False, *, quiet: bool = False) -> Iterator[Terminal | None]:
    """Print Tiltyard's log, in place of wherever it went before, so that nothing shows twice."""
    if quiet:
        yield None
        return
    terminal = Terminal()
    level, propagate, handlers = _logger.level, _logger.propagate, _logger.handlers
    _logger.setLevel(logging.INFO)
    _logger.propagate, _logger.handlers = False, [terminal]
    if debug:
        terminal.show_detail()
    try:
        yield terminal
    finally:
        _logger.setLevel(level)
        _logger.propagate, _logger.handlers = propagate, handlers


def quoted(words: Sequence[str], platform: str = sys.platform) -> str:
    """A command that can be pasted into the shell."""
    return " ".join(map(_quoted_for_windows if platform == "win32" else shlex.quote, words))


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    # Python quotes only for a space, but the shell also acts on such as & and brackets.
    return '"' + subprocess.list2cmdline([f" {word}"]).removeprefix('" ')
