"""Opening a registered Gymnasium environment by its id, with short errors when that fails."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.envs.gymnasium.copies import Factory
from tiltyard.envs.gymnasium.registrars import ensure_registered
from tiltyard.envs.gymnasium.returns import (
    MISSING_PACKAGE,
    arose_in_game,
    failed_to_start,
    missing_package,
    summed_up,
    without_values,
)
from tiltyard.envs.importing import import_named
from tiltyard.errors import ConfigError, GameError

MODE, VECTOR = "vectorization_mode", "vector_entry_point"  # as in `gymnasium.make_vec`


def registered(
    name: str, options: Mapping[str, Any], copies: int
) -> tuple[str, Factory | VectorEnv[Any, Any, Any]]:
    """The behavior's name, and the game's source. `name` is `ID` or `module:ID`."""
    module, _, env_id = name.rpartition(":")
    ensure_registered(env_id, import_named(module, "gym:package.module:ID") if module else None)
    behavior = re.sub(r"[^\w.-]", "_", env_id)
    spec = gymnasium.registry.get(env_id)
    is_only_vector = spec and spec.vector_entry_point and not spec.entry_point
    options = dict(options)
    mode = options.pop(MODE, VECTOR if is_only_vector else "sync")
    if mode == VECTOR:
        make_vector = partial(gymnasium.make_vec, num_envs=copies, vectorization_mode=VECTOR)
        return behavior, _make(make_vector, env_id, options)
    if mode != "sync":
        raise ConfigError(
            f"{MODE} must be sync or {VECTOR}, not {mode!r}. For processes, use --env-workers."
        )
    # Gymnasium's checker refuses return values that have a clear meaning.
    make = partial(gymnasium.make, disable_env_checker=True)
    return behavior, partial(_make, make, env_id, options)


def _make(make: Callable[..., Any], env_id: str, options: Mapping[str, Any]) -> Any:
    try:
        return make(env_id, **options)
    except MISSING_PACKAGE as error:
        raise missing_package(f"gym:{env_id}", error) from error
    except gymnasium.error.UnregisteredEnv as error:
        raise ConfigError(f"Gymnasium has no environment {env_id!r}.{_advice(env_id)}") from error
    except gymnasium.error.Error as error:
        cause = without_values(str(error), options)
        raise ConfigError(f"Gymnasium cannot make {env_id!r}: {cause}") from error
    except Exception as error:
        if options:
            raise ConfigError(_blame_options(env_id, options, error)) from error
        if arose_in_game(error):
            raise  # its author needs the traceback
        raise GameError(
            f"Gymnasium cannot make {env_id!r} ({summed_up(error)}). Check how it is registered, "
            "and give any options that it needs with --env-args."
        ) from error


def _advice(env_id: str) -> str:
    if env_id in getattr(sys.modules.get("gym.envs.registration"), "registry", ()):
        return " It is registered with old Gym. Port it to gymnasium, or wrap it with Shimmy."
    guess = did_you_mean(env_id, gymnasium.registry)
    return f"{guess} If a package registers it, write gym:PACKAGE:ID."


def _blame_options(env_id: str, options: Mapping[str, Any], error: Exception) -> str:
    for key in options:
        if f"unexpected keyword argument {key!r}" in str(error):
            return f"gym:{env_id} has no option {key!r}.{did_you_mean(key, _option_names(env_id))}"
    return failed_to_start(f"gym:{env_id}", options, error)


def _option_names(env_id: str) -> list[str]:
    names = list(inspect.signature(gymnasium.make).parameters)
    if (spec := gymnasium.registry.get(env_id)) and (creator := spec.entry_point):
        loaded = load_env_creator(creator) if isinstance(creator, str) else creator
        names += inspect.signature(loaded).parameters
    return names
