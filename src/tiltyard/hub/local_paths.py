"""Taking the folders out of the paths in a run's settings, since they often hold a user's name."""

import re
from pathlib import PureWindowsPath
from typing import Any

from tiltyard.config.game_names import is_unity

# All text under these keys is a path, even if it is a relative one.
_PATH_KEYS = {
    *("env_path", "init_path", "demo_path", "export_path", "initialize_from"),
    *("opponents", "frozen", "file_path", "auxillary_file_paths"),
}
# The folders of a path inside other text, as in `--level=/home/ann/levels/`. A URL has none.
_FOLDERS = re.compile(
    r"""(?: (?<![^\s=:,;'"(\[{]) | (?<=^-[A-Z]) | (?<=:///) )  # where a value can begin
        (?= /[^/\s] | \\\\ | (?:[A-Za-z]:|~\w*|\.\.)[/\\] | file://)
        (?: [^,;'"] | \b'\b | ,\ (?=\w+[\ /\\]) )*  # names such as O'Brien and Lee, Ann
        [/\\]""",
    re.VERBOSE,
)


def without_folders(data: Any, is_path: bool = False) -> Any:
    """A copy of plain data in which each path is only its last name."""
    if isinstance(data, str):
        # Windows' rules know both kinds of slash. Names such as gym:ALE/Pong-v5 are no paths.
        return PureWindowsPath(data).name if is_path and is_unity(data) else _FOLDERS.sub("", data)
    if isinstance(data, dict):
        return {
            without_folders(key, is_path): without_folders(value, is_path or key in _PATH_KEYS)
            for key, value in data.items()
        }
    if type(data) in (list, tuple):
        return type(data)(without_folders(each, is_path) for each in data)
    return data
