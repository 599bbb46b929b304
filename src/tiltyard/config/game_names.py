"""What the value of `--env` says about the kind of game, and a player's name about its kind."""

from pathlib import Path

FROM_PYTHON = "python:"  # the `env_path` of a run whose environment was given as an object


def is_script(name: str) -> bool:
    """Whether a player is named as `module:function`, rather than by the path of a model."""
    module, _, function = name.rpartition(":")
    return bool(module) and function.isidentifier() and not Path(name).is_file()


def is_local(name: str) -> bool:
    """Whether it names a game that this process can open, rather than the path of a Unity build."""
    return name.startswith(("game:", "gym:", "pettingzoo:"))


def is_unity(name: str | None) -> bool:
    """A build or, with no name, the Editor."""
    return not name or not (name == FROM_PYTHON or is_local(name))


def is_installed(name: str) -> bool:
    """Whether it names a built-in or a registered game, and so no program or module to run."""
    return name.startswith(("game:", "gym:")) and name.count(":") == 1


def has_copies(name: str | None) -> bool:
    """Whether its copies are separate objects. A built-in game steps all of its own at once."""
    return str(name).startswith(("gym:", "pettingzoo:"))
