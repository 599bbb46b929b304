"""Opening a PettingZoo game by its module's name, with short errors when that fails."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from tiltyard.envs.environment import Environment
from tiltyard.envs.importing import import_named
from tiltyard.errors import ConfigError, GameError


def open_module(name: str, options: Mapping[str, Any], *, copies: int, seed: int) -> Environment:
    """Options with a dot, which no keyword argument has, set roles. The game gets the rest."""
    if find_spec("pettingzoo") is None:
        raise GameError("PettingZoo, an optional extra, is missing. Run: pip install pettingzoo")
    from tiltyard.envs.pettingzoo.environment import PettingZooEnvironment

    module = import_named(name, "pettingzoo:package.module")
    factory = getattr(module, "parallel_env", None) or getattr(module, "env", None)
    if not callable(factory):
        raise ConfigError(
            f"{name} has no parallel_env() or env(). Name the module of one game, such as "
            "pettingzoo:mpe2.simple_spread_v4."
        )
    overrides = {key: value for key, value in options.items() if "." in key}
    arguments = {key: value for key, value in options.items() if "." not in key}
    make = partial(_make, name, factory, arguments)
    return PettingZooEnvironment(make, overrides, copies=copies, seed=seed)


def _make(name: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        return factory(**arguments)
    except Exception as error:
        if not arguments:
            raise  # a fault in the game's own code, whose author needs the traceback
        raise ConfigError(
            f"pettingzoo:{name} failed to start with the options {dict(arguments)} "
            f"({type(error).__name__}: {error}). Check --env-args."
        ) from error
