"""The line or flag that each setting came from, and suggestions for misspelt names."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

KeyPath = tuple[str | int, ...]


@dataclass
class SourceLines:
    """The line or flag behind each setting. Never part of whether two settings are equal."""

    file: str | None = field(default=None, compare=False)
    lines: dict[KeyPath, int] = field(default_factory=dict, compare=False)
    flags: dict[KeyPath, str] = field(default_factory=dict, compare=False)
    other_files: dict[KeyPath, str] = field(default_factory=dict, compare=False)

    def where(self, keys: KeyPath) -> str:
        """The flag or 'file:line' that set `keys`; without a file, the keys themselves."""
        if flag := _nearest(self.flags, keys):
            return flag
        file = _nearest(self.other_files, keys) or self.file
        if file is None:
            return ".".join(map(str, keys)) or "settings"
        line = self.line(keys)
        return f"{file}:{line}" if line else file

    def line(self, keys: KeyPath) -> int:
        """The line of `keys`, or of the nearest section around them, or else 0."""
        for length in range(len(keys), 0, -1):
            path = keys[:length]
            if path in self.lines:
                return self.lines[path]
            inherited = ("default_settings", *path[2:])
            if path[0] == "behaviors" and length > 1 and inherited in self.lines:
                return self.lines[inherited]
        return 0


def _nearest(names: dict[KeyPath, str], keys: KeyPath) -> str | None:
    """The name for `keys`, or for the nearest section around them."""
    sections = (keys[:length] for length in range(len(keys), 0, -1))
    return next((names[section] for section in sections if section in names), None)


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` most likely misspells, if any."""
    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    return by_lowercase[matches[0]] if matches else None


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no candidate is close."""
    match = closest(word, candidates)
    return f" Did you mean {match!r}?" if match else ""
