"""Running one of this package's modules in a process of its own, which talks through pipes."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO


def start_child(
    module: str,
    variables: Mapping[str, str],
    folder: str | None = None,
    descriptors: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """It calls the module's `main`. multiprocessing would run the user's script again."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {module} import main; main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        pass_fds=descriptors,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables},
        start_new_session=True,  # Ctrl-C is for the parent, which then stops its children
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def pipes_to_parent() -> tuple[IO[bytes], IO[bytes]]:
    """In and out. They are moved out of the way of whatever a game prints or starts."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    return pipes
