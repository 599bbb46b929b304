"""Finds builds on Ray nodes. Builds are not sent: each node needs a copy at the same path."""

from pathlib import Path, PureWindowsPath

from tiltyard.envs.unity.connection.process import find_executable
from tiltyard.errors import GameError


def on_any_node(build: str) -> str:
    """Make a relative path absolute, from this machine's working folder and not the node's."""
    is_rooted = build.startswith("~") or PureWindowsPath(build).anchor  # which knows "/" too
    return build if is_rooted else str(Path(build).absolute())


def require_build(build: str) -> None:
    try:
        find_executable(build)
    except GameError:
        raise GameError(
            f"There is no Unity build at {build}. Builds are not sent to nodes: copy it to that "
            "path on every node, built for the node's operating system."
        ) from None
