"""The tools' log and history, in the working folder. Training goes on without them if it must."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tiltyard.console import printable
from tiltyard.errors import RunError, TiltyardError
from tiltyard.runs import files
from tiltyard.runs.naming import file_name

logger = logging.getLogger(__name__)

_FOLDER = Path("logs")
_HISTORY_LENGTH = 10
# Not `tiltyard` itself, whose handlers the console replaces.
_LOGGED = [logging.getLogger(name) for name in ("tiltyard.cli.grim", "tiltyard.experiments")]


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return printable(f"[{when}][{record.levelname}] {record.getMessage()}")


@contextmanager
def keeping_log(name: str | None) -> Iterator[None]:
    """Add the tools' messages to the log, and the error that ends them, if one does."""
    with closing(_open_log(name or "grimagents")) as handler:
        for each in _LOGGED:
            each.addHandler(handler)
        try:
            yield
        except TiltyardError as error:
            handler.handle(logging.makeLogRecord({"levelname": "ERROR", "msg": error}))
            raise
        finally:
            for each in _LOGGED:
                each.removeHandler(handler)


def remember(command: Sequence[str]) -> None:
    path, earlier = _FOLDER / "history", []
    with suppress(OSError, ValueError, LookupError, TypeError):  # there is none, or it is damaged
        earlier = list(json.loads(path.read_bytes())["history"])
    try:
        files.write_json(path, {"history": [command, *earlier][:_HISTORY_LENGTH]})
    except RunError as error:
        logger.warning("%s", error)


def _open_log(name: str) -> logging.Handler:
    path = _FOLDER / f"{file_name(name.removesuffix('.log'))}.log"
    try:
        _FOLDER.mkdir(exist_ok=True)
        handler = logging.FileHandler(path, encoding="utf-8")
    except OSError as error:
        logger.warning("Cannot write %s: %s. No log is kept.", path, error.strerror)
        return logging.NullHandler()
    handler.setFormatter(_Formatter())
    return handler
