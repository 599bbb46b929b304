"""Values that remember where they were written, so that they can be moved about."""

from dataclasses import dataclass, replace
from typing import Any

from tiltyard.config.files.source_lines import KeyPath, SourceLines
from tiltyard.config.files.values import brief, is_null, is_on, read_number
from tiltyard.errors import ConfigError


@dataclass(frozen=True)
class Entry:
    """A value, and its place in the user's file. Sections and lists may hold further entries."""

    value: Any
    places: SourceLines
    keys: KeyPath = ()

    @property
    def where(self) -> str:
        return self.places.where(self.keys)

    def holding(self, value: Any) -> "Entry":
        """Another value, which answers for the same place."""
        return replace(self, value=value)

    def error(self, predicate: str) -> ConfigError:
        subject = self.keys[-1] if self.keys else "the file"
        return ConfigError(f"{self.where}: {subject} {predicate}")

    def section(self) -> dict[str, "Entry"]:
        if is_null(self.value):
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"must be a section of 'key: value' lines, not {brief(self.value)}.")
        return {key: self._child(key) for key in self.value}

    def sequence(self) -> list["Entry"]:
        if not isinstance(self.value, list):
            raise self.error(f"must be a list such as [1, 2], not {brief(self.value)}.")
        return [self._child(index) for index in range(len(self.value))]

    def switch(self) -> bool:
        try:
            return is_on(self.value)
        except ValueError as problem:
            raise self.error(str(problem)) from None

    def positive(self) -> float:
        try:
            number = read_number(self.value)
        except ValueError as problem:
            raise self.error(str(problem)) from None
        if not 0 < number < 1e308:
            raise self.error(f"must be a finite number above 0, not {brief(self.value)}.")
        return number

    def unpack(self, places: SourceLines, at: KeyPath = ()) -> Any:
        """The plain value. Notes in `places` where each part of it came from, if it lies `at`."""
        if at:
            places.lines[at] = self.places.line(self.keys)
            if self.places.file not in (None, places.file):
                places.other_files[at] = str(self.places.file)
        if isinstance(self.value, dict):
            return {key: each.unpack(places, (*at, key)) for key, each in self.section().items()}
        if isinstance(self.value, list):
            return [each.unpack(places, (*at, i)) for i, each in enumerate(self.sequence())]
        return self.value

    def _child(self, key: str | int) -> "Entry":
        child = self.value[key]
        return child if isinstance(child, Entry) else Entry(child, self.places, (*self.keys, key))
