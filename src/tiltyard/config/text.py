"""From a file as people save it to text that a YAML parser accepts, with every line in place."""

import logging
import math
import os
import re
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from tiltyard.config.limits import MAX_BYTES
from tiltyard.config.places import did_you_mean
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

# A config has too little text to tell more code pages apart. Latin-1 stands for cp1252, which has
# punctuation where Latin-1 has control codes, and so would pass for most Japanese names.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp932", "latin_1"]
_AS_CP1252 = {code: bytes([code]).decode("cp1252", "replace") for code in range(0x80, 0xA0)}
_BLANK = "[ \t\u00a0\u2000-\u200a\u202f\u3000]"
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\x1a]|^\xef\xbb\xbf")  # or a BOM, in cp1252
_STRUCTURAL_BLANKS = re.compile(f"(?:^|(?<=[-:,])){_BLANK}+|(?<!{_BLANK}){_BLANK}+(?=#|$)")
_FENCE = re.compile(r" *(```|~~~)[\w ]*")
_CONFLICT = re.compile(r"(<{7}|={7}|>{7}|\|{7})( |$)")
_QUOTED_PATH = re.compile(r'((?:_path|_dir|initialize_from)"? *: *"|"(?=[A-Za-z]:\\))([^"]*)(?=")')
_BARE_BACKSLASH = re.compile(r"\\(?!u[0-9a-fA-F]{4}|x[0-9A-F]{2}|/)")


def read_text(path: Path) -> str:
    """The text of a YAML or JSON file."""
    lines = re.split(r"\r*\n|\r", _INVISIBLE.sub("", _decode(_read_bytes(path), path)))
    lines = ["" if _FENCE.fullmatch(line) else line for line in lines]
    for number, line in enumerate(lines, 1):
        if _CONFLICT.match(line):
            raise ConfigError(
                f"{path}:{number}: this is a merge-conflict marker. "
                "Keep one side of the conflict, and delete the markers."
            )
    statements = (line.strip() for line in lines if not line.lstrip().startswith(("#", "//")))
    if next(filter(None, statements), "").startswith("{"):  # JSON, where indentation is free
        lines = ["" if line.lstrip().startswith("//") else line for line in lines]
    else:
        _refuse_mixed_indentation(lines, path)
    return "\n".join(_escape_windows_paths(_plain_spaces(line)) for line in lines)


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
        raise ConfigError(f"There is no config file at {path.absolute()}.{guess}") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config file.")
    return content


def _decode(content: bytes, path: Path) -> str:
    readings = from_bytes(
        content, steps=1, chunk_size=MAX_BYTES, threshold=math.inf, cp_isolation=_ENCODINGS
    )
    # Not `best()`, which garbles valid UTF-8 in a short file, and overlooks one name in a long one.
    reading = min(readings, key=lambda each: (not _is_utf8(each), each.chaos))
    if guess := {"cp932": "Shift-JIS", "latin_1": "Windows-1252"}.get(reading.encoding):
        logger.warning("%s is read as %s. If a name looks wrong, save it as UTF-8.", path, guess)
    return str(reading).translate(_AS_CP1252)


def _is_utf8(reading: CharsetMatch) -> bool:
    return reading.encoding in ("ascii", "utf_8") and "\0" not in str(reading)  # as UTF-16 has


def _refuse_mixed_indentation(lines: list[str], path: Path) -> None:
    """Tabs alone show the structure. Beside spaces, it depends on how wide they looked."""
    indents = {
        number: line[: len(line) - len(line.lstrip())]
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    }
    tabbed = [number for number, indent in indents.items() if "\t" in indent]
    if tabbed and any(indent.strip("\t") for indent in indents.values()):
        raise ConfigError(
            f"{path}:{tabbed[0]}: this line is indented with a tab, in a file that also indents "
            "with spaces. Replace the tabs with spaces."
        )


def _plain_spaces(line: str) -> str:
    """Replace tabs and no-break spaces where they separate things, but not within a value."""
    return _STRUCTURAL_BLANKS.sub(lambda run: " " * (len(run[0]) + run[0].count("\t")), line)


def _escape_windows_paths(line: str) -> str:
    r"""In "C:\new\build", nobody means a line break and a backspace."""

    def escape(match: re.Match[str]) -> str:
        key, path = match.groups()
        if "\\\\" in path or not _BARE_BACKSLASH.search(path):
            return match[0]
        return key + path.replace("\\", "\\\\")

    return _QUOTED_PATH.sub(escape, line)
