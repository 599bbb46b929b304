"""Finding a Unity build, running it, and stopping it with all its child processes."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from tiltyard.envs.unity.connection import watchdog
from tiltyard.envs.unity.connection.proxy import proxy_exceptions
from tiltyard.envs.unity.connection.watchdog_client import watchdog_client
from tiltyard.errors import GameError
from tiltyard.system.paths import require_short

_SUFFIXES = (".app", ".exe", ".x86_64", ".x86")
_LOG_TAIL_BYTES, _LOG_TAIL_LINES = 4096, 15


class NoSuchBuild(GameError):
    pass


def find_executable(env_path: str | Path, platform: str = sys.platform) -> Path:
    """The program that `env_path` means. Its suffix may be missing, or another system's."""
    given = Path(env_path).expanduser().absolute()
    stem = given.with_suffix("") if given.suffix in _SUFFIXES else given
    if platform == "darwin":
        folder = Path(f"{stem}.app", "Contents", "MacOS")
        # A renamed app keeps its program's name. Finder leaves hidden files beside that.
        others = sorted(folder.glob("[!.]*"), key=lambda x: (not os.access(x, os.X_OK), x))
        candidates = [folder / stem.name, *(x for x in others if x.suffix != ".dylib")]
    elif platform == "win32":
        programs = sorted(stem.glob("[!.]*.exe"))
        candidates = [Path(f"{stem}.exe")]
        candidates += [path for path in programs if not path.name.startswith("UnityCrashHandler")]
    else:
        candidates = [Path(f"{stem}.x86_64"), Path(f"{stem}.x86")]
    for candidate in [*candidates, stem]:
        if candidate.is_file():
            return candidate
    require_short(candidates[0], given)
    raise NoSuchBuild(
        f"There is no Unity build at {env_path} (looked for {candidates[0]}). Point --env at a "
        "build for this operating system, or leave it out to train in the Editor."
    )


class GameProcess:
    """A running build, with whatever it starts. None of it outlives this process."""

    def __init__(
        self,
        executable: Path,
        extra_arguments: Sequence[str],
        *,
        port: int,
        graphics: bool,
        log: Path | None,
        show_output: bool,
    ) -> None:
        arguments = [] if graphics else ["-nographics", "-batchmode"]
        arguments += ["--mlagents-port", str(port)]
        lowered = [argument.lower() for argument in extra_arguments]
        output = None if show_output else subprocess.DEVNULL
        self._mark = uuid4().hex
        watchdog_client.watch(self._mark)
        try:
            if "-logfile" in lowered:
                following = extra_arguments[lowered.index("-logfile") + 1 :]
                log = Path(following[0]) if following else None
            elif log:
                log.parent.mkdir(parents=True, exist_ok=True)
                if log.exists():  # Unity would overwrite the only account of a crash
                    with contextlib.suppress(OSError):
                        log.replace(log.with_stem(f"{log.stem}-prev"))
                arguments += ["-logFile", str(log.absolute())]
            # A group of its own keeps Ctrl-C from the game, so that the trainer can save first.
            self._process = subprocess.Popen(
                [str(executable), *arguments, *extra_arguments],
                env=os.environ | proxy_exceptions() | {watchdog.MARK: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            watchdog_client.unwatch(self._mark)
            raise GameError(
                f"Cannot launch {executable}: {error}. It must be a build for this operating "
                "system, with permission to run (chmod +x)."
            ) from error
        watchdog_client.watch(self._mark, self._process.pid)
        self.log = log

    def exit_code(self) -> int | None:
        return self._process.poll()

    def stop(self, grace: float) -> None:
        """Give the game `grace` seconds to exit by itself, then kill all that is left."""
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            watchdog.end({self._mark: self._process.pid})
            self._process.kill()
            self._process.wait()
            watchdog_client.unwatch(self._mark)

    def log_tail(self) -> str:
        """The end of the game's log, to follow an error message. Empty if there is none."""
        if self.log is None or not self.log.is_file():
            return ""
        try:
            with self.log.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
                lines = file.read().decode("utf-8", "replace").splitlines()[-_LOG_TAIL_LINES:]
        except OSError:
            return ""
        return "\n  ".join([f"\nThe end of {self.log}:", *lines]) if lines else ""
