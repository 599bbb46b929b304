"""Where Windows treats a path differently from other systems."""

import os
import sys
from pathlib import Path

from tiltyard.errors import RunError

_MAX_PATH = 259


def is_link(path: Path) -> bool:
    """Whether it leads elsewhere. `is_symlink` misses junctions, Windows' usual kind of link."""
    return path.resolve() != path.parent.resolve() / path.name


def require_short(*paths: str | os.PathLike[str]) -> None:
    """Raise if a path is over Windows' limit. Windows itself says only that it is not there."""
    for path in map(os.path.abspath, paths):
        if len(path) > _MAX_PATH and not path.startswith("\\\\?\\") and _has_length_limit():
            raise RunError(
                f"The path {path} has {len(path)} characters, and Windows allows {_MAX_PATH}. Use "
                "a shorter folder or name, or turn on Windows' setting LongPathsEnabled."
            )


def _has_length_limit() -> bool:
    if sys.platform == "win32":
        import winreg

        name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
                return not winreg.QueryValueEx(key, "LongPathsEnabled")[0]
        except OSError:
            return True
    return False
