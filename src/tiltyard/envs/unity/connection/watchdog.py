"""Kills games and their child processes. Run as a script, it does so when the trainer dies.

Each game gets a mark in its environment, which whatever it starts inherits. Unlike a process id, a
mark is known before the launch, is never reused, and can be followed after a parent has died.

The script idles for a whole run, so it imports next to nothing until there is work to do.
"""

import os
import signal
import sys

MARK = "TILTYARD_PLAYER_MARK"
_CLOCK_SLACK = 5.0  # seconds


def end(games: dict[str, int], head_start: float = 0.0) -> None:
    """Kill the games, given as the process group of each mark. 0 is a group not yet known.

    None began more than `head_start` seconds before this process, so older ones are left unread.
    """
    from contextlib import suppress

    import psutil

    earliest = psutil.Process().create_time() - head_start - _CLOCK_SLACK

    def marked() -> set[psutil.Process]:
        found = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() >= earliest and process.environ().get(MARK) in games:
                    found.add(process)
                    found.update(process.children(recursive=True))
        return found

    to_kill = marked()  # first, while children that dropped the mark still have their parents
    if sys.platform != "win32":
        # A group's number is not given out again while it has a member, even a dead one that the
        # trainer has yet to collect. A game is taken off the list as it is collected.
        for group in filter(None, games.values()):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
    ended: set[psutil.Process] = set()
    while to_kill:
        for process in to_kill:
            with suppress(psutil.Error):
                process.kill()  # psutil first checks that the id still means the same process
        ended |= to_kill
        to_kill = marked() - ended  # started in the meantime


def main() -> None:
    """Each line of input lists all games, as `mark=group`. The input ends when the trainer does."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):  # meant for the trainer
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    latest = b""
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            latest = line
    if entries := [entry.split("=") for entry in latest.decode().split()]:
        _, psutil_folder, trainers_age = sys.argv
        sys.path.append(psutil_folder)
        end({mark: int(group) for mark, group in entries}, float(trainers_age))


if __name__ == "__main__":
    main()
