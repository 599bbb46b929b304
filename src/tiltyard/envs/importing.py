"""Importing the module that holds a user's environment."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError, GameError


@contextmanager
def restoring_import_path() -> Iterator[None]:
    """Undo `import_named`'s addition to `sys.path`, which a game may need until it is closed."""
    was_there = (folder := str(Path.cwd())) in sys.path
    try:
        yield
    finally:
        if not was_there and folder in sys.path:
            sys.path.remove(folder)


def import_named(name: str, usage: str) -> ModuleType:
    """Import a user's module. `usage` shows, in errors, how to write its name in `--env`."""
    from gymnasium.error import DependencyNotInstalled  # slow, and a Unity game needs none of it

    if not all(part.isidentifier() for part in name.split(".")):
        raise ConfigError(f"{name!r} is not a module name. Write {usage}.")
    # An installed command, unlike `python`, does not look in the working folder.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        return importlib.import_module(name)
    except DependencyNotInstalled as error:
        raise GameError(f"{name} needs a package that is not installed: {error}") from error
    except ImportError as error:
        # Games often carry a version in their name, and a package keeps only the latest.
        package = name.rpartition(".")[0]
        folders = getattr(sys.modules.get(package), "__path__", []) if error.name == name else []
        siblings = [each.name for each in pkgutil.iter_modules(folders, f"{package}.")]
        advice = did_you_mean(name, siblings) or " Install what is missing, or start in its folder."
        raise GameError(f"Cannot import {name}: {error}.{advice}") from error
