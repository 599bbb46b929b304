"""Opens the environment that the settings name."""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tiltyard.config.game_names import FROM_PYTHON, has_copies, is_unity
from tiltyard.config.redaction import REDACTED
from tiltyard.config.sections.settings import EnvSettings, Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.local import open_local
from tiltyard.envs.unity.side_channels import SideChannel
from tiltyard.errors import ConfigError

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.vector import VectorEnv

GymSource: TypeAlias = "Callable[[], Env[Any, Any]] | VectorEnv[Any, Any, Any]"


def path_and_source(
    env: "str | PathLike[str] | GymSource | None", *, editor: bool = False
) -> "tuple[str | None, GymSource | None]":
    """The `env` of a public function, as an `env_path` and a `source` for `open_environment`."""
    if env is None:
        return None, None
    if editor:
        raise ConfigError("--editor and --env name two games. Leave one out.")
    if isinstance(env, str | PathLike):
        return fspath(env), None
    return FROM_PYTHON, env


def in_workers(env: EnvSettings) -> bool:
    return bool(env.env_workers) and has_copies(env.env_path)


def require_whole_arguments(env: EnvSettings) -> None:
    if any(word.rpartition("=")[2] == REDACTED for word in env.env_args or ()):
        raise ConfigError(
            f"This run was shared without some of its game's arguments: "
            f"{' '.join(env.env_args or ())}. Give them all with --env-args, with your own value "
            f"in the place of each {REDACTED}."
        )


def require_unity_for(side_channels: Sequence[SideChannel], env: EnvSettings) -> None:
    if side_channels and not is_unity(env.env_path):
        raise ConfigError("Only Unity games have side channels. Leave side_channels out.")


def open_environment(
    settings: Settings,
    log_folder: Path | None,
    side_channels: Sequence[SideChannel] = (),
    source: "GymSource | None" = None,
) -> Environment:
    """Open `source`, or else the settings' `env_path`. Each kind is slow, so imported late."""
    env = settings.env_settings
    copies, seed = env.num_envs * env.num_areas, env.seed % 2**31
    if source is None and env.env_path == FROM_PYTHON:
        raise ConfigError(
            "This config is from a run whose environment was a Python object. Give it again as "
            "tiltyard.train(..., env=...), or name one with --env."
        )
    require_whole_arguments(env)
    in_unity = source is None and is_unity(env.env_path)
    if settings.experiment_settings.ray is not None:
        if not (in_unity and env.env_path):
            raise ConfigError(
                f"{settings.where('experiment_settings', 'ray')}: neither the Editor nor, with "
                "--inference, a game in Python can run on Ray. Name a build with --env, or leave "
                "--ray out."
            )
        from tiltyard.envs.remote.players import RemoteEnvironment

        return RemoteEnvironment(settings, log_folder, side_channels)
    if in_unity:
        from tiltyard.envs.unity.environment import UnityEnvironment

        return UnityEnvironment(
            env,
            settings.engine_settings,
            seed=env.seed,
            log_folder=log_folder,
            side_channels=side_channels,
            debug=settings.debug,
        )
    require_unity_for(side_channels, env)
    if source is None and in_workers(env):
        from tiltyard.envs.workers.environment import WorkerEnvironment

        return WorkerEnvironment(env, env.env_workers or 1, seed)
    if source is None:
        return open_local(str(env.env_path), env.env_args or (), copies=copies, seed=seed)

    from tiltyard.envs.gymnasium.opening import open_source

    # An object has no name of its own, so it takes that of the config's only behavior.
    name = next(iter(settings.behaviors)) if len(settings.behaviors) == 1 else "Agent"
    return open_source(source, {}, behavior=name, copies=copies, seed=seed)
