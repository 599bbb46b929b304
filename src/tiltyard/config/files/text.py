"""From a file as people save it to text that a YAML parser accepts, with every line in place."""

import json
import os
import re
from pathlib import Path

from tiltyard.config.files.limits import MAX_BYTES
from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError
from tiltyard.system.paths import require_short

_FENCE = re.compile(r"\s*(```|~~~)[\w\s]*")
_CONFLICT = re.compile(r"(<{7}|={7}|>{7}|\|{7})( |$)")


def read_text(path: Path) -> str:
    """The text of a YAML or JSON file. Bytes that are not UTF-8 become lone surrogates."""
    lines = re.split(r"\r*\n|\r", _decode(_read_bytes(path), path))
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise ConfigError(
                f"{path}:{number}: there is a null character here. Save the file as plain text, "
                "in UTF-8."
            )
        if _CONFLICT.match(line):
            raise ConfigError(
                f"{path}:{number}: this is a merge-conflict marker. "
                "Keep one side of the conflict, and delete the markers."
            )
    margin = len(_indent(_first_statement(lines)))  # a line that is further in may be a value's
    lines = ["" if _FENCE.fullmatch(x) and len(_indent(x)) <= margin else x for x in lines]
    if _first_statement(lines).lstrip().startswith("{"):  # JSON, where indentation is free
        lines = ["" if line.lstrip().startswith("//") else line for line in lines]
    else:
        _refuse_mixed_indentation(lines, path)
    return "\n".join(lines)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (pathlib's raises for a forbidden or overlong path)


def _read_bytes(path: Path) -> bytes:
    if is_folder(path):
        raise ConfigError(f"{path} is a folder. Give the path of a YAML or JSON file.")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        guess = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        require_short(path)
        raise ConfigError(f"There is no config file at {path.absolute()}.{guess}") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config file.")
    return content


def _decode(content: bytes, path: Path) -> str:
    try:
        return content.decode(json.detect_encoding(content), "surrogateescape").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not valid {error.encoding}. Save it as UTF-8.") from None


def _first_statement(lines: list[str]) -> str:
    return next((x for x in lines if x.strip() and not x.lstrip().startswith(("#", "//"))), "")


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _refuse_mixed_indentation(lines: list[str], path: Path) -> None:
    """Raise if tabs and spaces both indent, since the structure then depends on a tab's width."""
    indents = {
        number: _indent(line)
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    }
    tabbed = [number for number, indent in indents.items() if "\t" in indent]
    if tabbed and any(indent.strip("\t") for indent in indents.values()):
        raise ConfigError(
            f"{path}:{tabbed[0]}: this line is indented with a tab, in a file that also indents "
            "with spaces. Replace the tabs with spaces."
        )
