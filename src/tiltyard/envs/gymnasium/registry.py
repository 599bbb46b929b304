"""Opening a registered Gymnasium environment by its id, with short errors when that fails."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.envs.gymnasium.environment import GymnasiumEnvironment
from tiltyard.envs.importing import import_named
from tiltyard.errors import ConfigError, GameError


def open_registered(
    name: str, options: Mapping[str, Any], *, copies: int, seed: int
) -> GymnasiumEnvironment:
    """`name` is `ID`, or `module:ID` when importing that module registers it."""
    module, _, env_id = name.rpartition(":")
    if module:
        import_named(module, "gym:package.module:ID")
    behavior = re.sub(r"[^\w.-]", "_", env_id)
    make = partial(_make, env_id, options)
    return GymnasiumEnvironment(make, behavior=behavior, copies=copies, seed=seed)


def _make(env_id: str, options: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(env_id, **options)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise GameError(f"gym:{env_id} needs a package that is not installed: {error}") from error
    except gymnasium.error.UnregisteredEnv as error:
        raise ConfigError(
            f"Gymnasium has no environment {env_id!r}.{did_you_mean(env_id, gymnasium.registry)} "
            "If a package registers it, write gym:PACKAGE:ID."
        ) from error
    except gymnasium.error.Error as error:
        raise ConfigError(f"Gymnasium cannot make {env_id!r}: {error}") from error
    except Exception as error:
        if not options:
            raise  # a fault in the environment's own code, whose author needs the traceback
        raise ConfigError(_blame_options(env_id, options, error)) from error


def _blame_options(env_id: str, options: Mapping[str, Any], error: Exception) -> str:
    for key in options:
        if f"unexpected keyword argument {key!r}" in str(error):
            return f"gym:{env_id} has no option {key!r}.{did_you_mean(key, _option_names(env_id))}"
    return (
        f"gym:{env_id} failed to start with the options {dict(options)} "
        f"({type(error).__name__}: {error}). Check --env-args."
    )


def _option_names(env_id: str) -> list[str]:
    names = list(inspect.signature(gymnasium.make).parameters)
    if (spec := gymnasium.registry.get(env_id)) and (creator := spec.entry_point):
        loaded = load_env_creator(creator) if isinstance(creator, str) else creator
        names += inspect.signature(loaded).parameters
    return names
