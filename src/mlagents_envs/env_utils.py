"""Finding and starting a build, for scripts that do so themselves."""

import subprocess
import sys
from collections.abc import Sequence
from os import PathLike, fspath

from mlagents_envs.exception import UnityEnvironmentException
from tiltyard.envs.unity.connection.process import NoSuchBuild, find_executable


def get_platform() -> str:
    return sys.platform


def validate_environment_path(env_path: str | PathLike[str]) -> str | None:
    """The program that `env_path` means on this system, if there is one."""
    try:
        return str(find_executable(fspath(env_path).strip(), get_platform()))
    except NoSuchBuild:
        return None


def launch_executable(
    file_name: str | PathLike[str], args: Sequence[str]
) -> subprocess.Popen[bytes]:
    """The process is the caller's to end."""
    if (program := validate_environment_path(file_name)) is None:
        raise UnityEnvironmentException(f"There is no Unity build for this system at {file_name}.")
    try:
        return subprocess.Popen([program, *args], start_new_session=True)
    except OSError as error:
        raise UnityEnvironmentException(f"Cannot launch {program}: {error}.") from error
