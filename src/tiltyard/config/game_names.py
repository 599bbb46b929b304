"""What the value of `--env` says about the kind of game."""

FROM_PYTHON = "python:"  # the `env_path` of a run whose environment was given as an object


def is_local(name: str) -> bool:
    """Whether it names a game that this process can open, rather than the path of a Unity build."""
    return name.startswith(("game:", "gym:", "pettingzoo:"))


def is_unity(name: str | None) -> bool:
    """A build or, with no name, the Editor."""
    return not name or not (name == FROM_PYTHON or is_local(name))


def has_copies(name: str | None) -> bool:
    """Whether its copies are separate objects. A built-in game steps all of its own at once."""
    return str(name).startswith(("gym:", "pettingzoo:"))
