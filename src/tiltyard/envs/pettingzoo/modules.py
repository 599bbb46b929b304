"""Opening a PettingZoo game by its module or its id, with short errors when that fails."""

import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.envs.environment import Environment
from tiltyard.envs.gymnasium.returns import (
    MISSING_PACKAGE,
    arose_in_game,
    failed_to_start,
    missing_package,
    summed_up,
    without_values,
)
from tiltyard.envs.importing import import_named
from tiltyard.envs.sampling import Among
from tiltyard.errors import ConfigError, GameError

logger = logging.getLogger(__name__)

_CONSTRUCTORS = ("parallel_env", "env", "raw_env")
_ID = re.compile(r"\w[\w.-]*/(?!.*\.py$)[\w.-]+|\w[\w.-]*-v\d+")

Constructors = dict[str, Callable[..., Any]]  # by name, in the order to try them


def open_module(
    name: str, options: Mapping[str, Any], *, copies: int, seed: int, among: Among = None
) -> Environment:
    """`name` is `MODULE`, `ID`, `MODULE:ID` or `MODULE:CONSTRUCTOR`.

    Options with a dot, which no keyword argument has, set roles. The game gets the rest.
    """
    if find_spec("pettingzoo") is None:
        raise GameError("PettingZoo, an optional extra, is missing. Run: pip install pettingzoo")
    from tiltyard.envs.pettingzoo.environment import PettingZooEnvironment

    overrides = {key: value for key, value in options.items() if "." in key}
    arguments = {key: value for key, value in options.items() if "." not in key}
    make = partial(_make, name, _constructors(name), arguments)
    return PettingZooEnvironment(make, overrides, copies=copies, seed=seed, among=among)


def _constructors(name: str) -> Constructors:
    if _ID.fullmatch(name):
        return _registered(name)
    module_name, _, inner = name.partition(":")
    module = import_named(module_name, "pettingzoo:package.module")
    names = [inner] if inner else _CONSTRUCTORS
    found = {each: getattr(module, each) for each in names if callable(getattr(module, each, None))}
    if inner:
        return found or _registered(inner)
    if not found:
        raise ConfigError(
            f"{name} has no parallel_env(), env() or raw_env(). Name the module of one game, such "
            f"as pettingzoo:mpe2.simple_spread_v4, or write pettingzoo:{name}:CLASS or "
            f"pettingzoo:{name}:ID."
        )
    return found


def _registered(game_id: str) -> Constructors:
    if find_spec("pettingzoo.env_registry") is None:
        raise GameError("This PettingZoo has no registry. Run: pip install --upgrade pettingzoo")
    import pettingzoo
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    found: Constructors = {}
    for api in ("parallel", "aec"):
        with suppress(PettingZooRegistryError):
            found[f"make({api!r})"] = pettingzoo.spec(api, game_id).make
    if not found:
        guess = did_you_mean(game_id, {*pettingzoo.aec_registry, *pettingzoo.parallel_registry})
        raise ConfigError(
            f"PettingZoo has no game {game_id!r}.{guess} If a package registers it, write "
            "pettingzoo:PACKAGE:ID."
        )
    return found


def _make(name: str, constructors: Constructors, arguments: Mapping[str, Any]) -> Any:
    """Use the first that works. Those before it leave `constructors`, so every copy is alike."""
    failures: dict[str, Exception] = {}
    for label, constructor in list(constructors.items()):
        try:
            game = constructor(**arguments)
        except Exception as error:
            failures[label] = error
            continue
        for other, failure in failures.items():
            del constructors[other]
            message = "pettingzoo:%s is made with %s, since %s failed (%.200s)."
            logger.warning(
                message, name, label, other, without_values(summed_up(failure), arguments)
            )
        return game
    raise _explained(name, list(failures.values()), arguments)


def _explained(name: str, errors: list[Exception], arguments: Mapping[str, Any]) -> Exception:
    error = next((each for each in errors if isinstance(each, MISSING_PACKAGE)), errors[0])
    if isinstance(error, MISSING_PACKAGE):
        explained: Exception = missing_package(f"pettingzoo:{name}", error)
    elif arguments or not arose_in_game(error):
        explained = ConfigError(failed_to_start(f"pettingzoo:{name}", arguments, error))
    else:
        return error  # its author needs the traceback
    explained.__cause__ = error
    return explained
