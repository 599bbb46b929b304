"""Tiltyard: a fast reinforcement-learning trainer for games and simulations.

The names in `__all__`, here and in `tiltyard.wrappers` and `tiltyard.plugins`, are the public API.
Everything else may change between releases.
"""

from functools import cache
from importlib import import_module

from tiltyard.system.telemetry import disable_telemetry

disable_telemetry()  # here, since every command and every worker imports this before any library


@cache
def _homes() -> dict[str, str]:
    """The module of each name that __init__.pyi imports."""
    import ast
    from importlib.resources import files

    stub = ast.parse(files(__name__).joinpath("__init__.pyi").read_bytes())
    return {each.name: statement.module for statement in stub.body for each in statement.names}


def __getattr__(name: str) -> object:
    """Each name is loaded on first use, so that `--help` and players start at once."""
    from tiltyard.system.runtime import explaining_dll_errors

    homes = _homes()
    if name == "__all__":
        return sorted(homes)
    if name not in homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explaining_dll_errors():
        return getattr(import_module(homes[name]), name)


def __dir__() -> list[str]:
    return list(_homes())
