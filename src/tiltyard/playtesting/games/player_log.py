"""Reading errors out of a player's log as it grows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tiltyard.playtesting.games.game import Fault, error

# As an exception has it, or as Unity writes it under a message.
_FRAME = re.compile(r"\s+at (\S+)|([\w.`<>+/]+:[\w.`<>|]+) ?\(.*\)(?: \(at .*\))?\s*$")
_EXCEPTION = re.compile(r"(?:\[\w+] )?([\w.]+(?:Exception|Error)(?:: .*)?)\s*$")
_MARKED = re.compile(r"\[(?:Error|Exception|Assert)] (.*)", re.IGNORECASE)
# Unity marks no line as an error. Only the stack trace under it tells how it was logged.
_LOGGED_AS = re.compile(r"UnityEngine\.Debug[:.](Log\w*|Assert\w*)")
_AS_ERROR = re.compile(r"Error|Exception|Assert")
# ML-Agents checks observations and rewards in the Editor and in development builds.
_NOT_FINITE = re.compile(r"ArgumentException: (NaN|Infinity) \w+ passed to")
_ENGINE = ("UnityEngine.", "System.", "Unity.MLAgents.", "(wrapper")


class PlayerLog:
    def __init__(self, path: Path | None) -> None:
        self._path, self._read = path, 0

    def new_errors(self) -> list[Fault]:
        """Those written since the last call."""
        content = b""
        with suppress(OSError):  # there is no log yet
            if self._path and self._path.stat().st_size > self._read:
                with self._path.open("rb") as file:
                    file.seek(self._read)
                    content = file.read()
        self._read += len(content := content[: content.rfind(b"\n") + 1])
        return list(errors_in(content.decode("utf-8", "replace")))


def errors_in(log: str) -> Iterator[Fault]:
    for first, *stack in _entries(log):
        details = "\n".join([first, *stack])
        logged_as = _LOGGED_AS.search(details)
        named = _EXCEPTION.match(first) or _MARKED.match(first)
        if _AS_ERROR.search(logged_as[1]) if logged_as else named:
            methods = (frame[1] or frame[2] for line in stack if (frame := _FRAME.match(line)))
            place = next((each for each in methods if not each.startswith(_ENGINE)), "")
            fault = error(named[1] if named else first, place, details)
            yield fault._replace(kind="not_finite") if _NOT_FINITE.search(first) else fault


def _entries(log: str) -> list[list[str]]:
    """Each is a line, and the stack trace under it."""
    entries: list[list[str]] = []
    for line in filter(str.strip, log.splitlines()):
        is_part = line[0].isspace() or line.startswith(("Parameter name:", "Rethrow as"))
        if entries and (is_part or _FRAME.match(line)):
            entries[-1].append(line)
        else:
            entries.append([line])
    return entries
