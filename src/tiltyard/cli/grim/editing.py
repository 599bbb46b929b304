"""Opening a config for editing, after creating it from a template if there is none."""

import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import indent

from tiltyard.cli.grim import templates
from tiltyard.config.files.reader import read_file
from tiltyard.errors import ConfigError
from tiltyard.runs import files

logger = logging.getLogger(__name__)


def edit_options(name: str, *, with_search: bool = False) -> None:
    path = _created(name, ".json", _json(templates.OPTIONS))
    if with_search:
        try:
            _add_search(path)
        except ConfigError as error:  # which is all the more reason to open it
            logger.warning("No search section was added. %s", error)
    _open(path)


def edit_trainer_config(name: str) -> None:
    _open(_created(name, ".yaml", templates.TRAINER_CONFIG))


def edit_curriculum(name: str) -> None:
    suffix = ".yaml" if name.endswith(".yaml") else ".json"  # releases differed; JSON is YAML too
    _open(_created(name, suffix, _json(templates.CURRICULUM)))


def _created(name: str, suffix: str, template: str) -> Path:
    if Path(name).name in ("", ".."):
        raise ConfigError(f"{name!r} is not the name of a file. Give one, such as game{suffix}.")
    path = Path(name).with_suffix(suffix)
    if not os.path.lexists(path):
        files.write(path, template)
        logger.info("Created %s.", path)
    return path


def _json(data: object) -> str:
    """Write `data` as indented JSON, with each list on one line."""
    text = json.dumps(data, indent=4)
    return re.sub(r"\[[^]]*\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n"


def _add_search(path: Path) -> None:
    """Add a search section by editing the text, which keeps the user's layout and comments."""
    data = read_file(path)[0]
    if isinstance(data, dict) and "search" in data:
        return
    text = path.read_bytes().decode("latin-1")  # which gives every byte back unchanged
    closing = re.search(r"(\S)((?:\s*\n[ \t]*//.*+)*)\s*\}\s*\Z", text)
    if not isinstance(data, dict) or closing is None or "\0" in text:
        raise ConfigError(f"{path} must be UTF-8 text that starts with {{ and ends with }}.")
    last, comments = closing[1], closing[2].rstrip()
    section = "\n" + indent(f'"search": {_json(templates.SEARCH)}', "    ") + "}\n"
    section = section.replace("\n", "\r\n" if "\r\n" in text else "\n")
    comma = "" if last in "{," else ","
    files.write(path, (text[: closing.end(1)] + comma + comments + section).encode("latin-1"))
    logger.info("Added a search section to %s.", path)


def _open(path: Path) -> None:
    editor = (os.environ.get("VISUAL") or os.environ.get("EDITOR") or "").strip()
    try:
        if editor:
            subprocess.run([*_command(editor), path.absolute()], check=True)
        elif sys.platform == "win32":
            os.startfile(path.absolute())
        else:
            opener = "open" if sys.platform == "darwin" else "xdg-open"
            subprocess.run([opener, path.absolute()], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise ConfigError(
            f"{path} is ready, but could not be opened ({error}). Open it yourself, or name an "
            "editor in the EDITOR environment variable."
        ) from error


def _command(editor: str) -> list[str]:
    """Split EDITOR into words. It holds a program's path, spaces and all, or a command line."""
    if program := shutil.which(editor):
        return [program]
    # On Windows, backslashes belong to paths, and only `which` finds such as code.cmd.
    name, *arguments = (word.strip('"') for word in shlex.split(editor, posix=os.name != "nt"))
    return [shutil.which(name) or name, *arguments]
