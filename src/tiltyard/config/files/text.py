"""From a file as people save it to text that a YAML parser accepts, with every line in place."""

import codecs
import logging
import os
import re
from pathlib import Path

import chardet

from tiltyard.config.files.limits import MAX_BYTES
from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

# A config has too little text to tell more code pages apart.
_UNICODE = ["ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = {"cp932": "Shift-JIS", "cp1252": "Windows-1252"}
_BLANK = "[ \t\u00a0\u2000-\u200a\u202f\u3000]"
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\x1a]")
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
    content = content.removeprefix(codecs.BOM_UTF8)  # it outlives a change of code page
    found = chardet.detect(
        content,
        max_bytes=MAX_BYTES,
        compat_names=False,
        include_encodings=[*_UNICODE, *_CODE_PAGES],
    )["encoding"]
    if guess := _CODE_PAGES.get(str(found)):
        logger.warning("%s is read as %s. If a name looks wrong, save it as UTF-8.", path, guess)
    return content.decode(found or "utf-8", "replace")


def _refuse_mixed_indentation(lines: list[str], path: Path) -> None:
    """Raise if tabs and spaces both indent, since the structure then depends on a tab's width."""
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
    r"""Double the backslashes in a quoted path such as "C:\new", which YAML reads as escapes."""

    def escape(match: re.Match[str]) -> str:
        key, path = match.groups()
        if "\\\\" in path or not _BARE_BACKSLASH.search(path):
            return match[0]
        return key + path.replace("\\", "\\\\")

    return _QUOTED_PATH.sub(escape, line)
