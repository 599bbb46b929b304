"""Getting an id into Gymnasium's registry, when importing its package does not put it there."""

import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

import gymnasium
from gymnasium.envs.registration import namespace

from tiltyard.envs.gymnasium.returns import call, summed_up

logger = logging.getLogger(__name__)

_GROUPS = ("gymnasium.envs", "gymnasium.envs.__root__")  # Gymnasium loaded them until 1.0
_REGISTRAR = re.compile(r"_?register(_\w+)?")


def ensure_registered(env_id: str, module: ModuleType | None) -> None:
    """Try the module's `register...()` functions, then installed packages' entry points."""
    for function in _registrars(module) if module else ():
        if _is_registered(env_id):
            return
        call(f"{function.__name__}()", function)
    if _is_registered(env_id):
        return
    points = [point for group in _GROUPS for point in entry_points(group=group)]
    for point in sorted(points, key=lambda each: not _is_named_in(each, env_id, module)):
        try:
            _load(point, env_id)
        except Exception as error:  # it may belong to another game altogether
            logger.warning("%s cannot register its games (%s).", point.value, summed_up(error))
        if _is_registered(env_id):
            return


def _is_registered(env_id: str) -> bool:
    """An id without a version stands for the latest."""
    return any(env_id in (each, each.rpartition("-v")[0]) for each in gymnasium.registry)


def _registrars(module: ModuleType) -> Iterator[Callable[[], object]]:
    package = module.__name__.partition(".")[0]
    for name, function in inspect.getmembers(module, inspect.isfunction):
        is_own = function.__module__.partition(".")[0] == package  # not gymnasium.register
        if is_own and _REGISTRAR.fullmatch(name) and _needs_no_arguments(function):
            yield function


def _needs_no_arguments(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


def _is_named_in(point: EntryPoint, env_id: str, module: ModuleType | None) -> bool:
    words = re.findall(r"[a-z\d]+", f"{env_id} {module.__name__ if module else ''}".lower())
    return not {point.name.lower(), re.split(r"[._]", point.module.lower())[0]}.isdisjoint(words)


def _load(point: EntryPoint, env_id: str) -> None:
    """It names a function to call, a module to import, or the game's own class."""
    # An entry point's name was the namespace of all that it registered.
    with namespace(point.name) if env_id.startswith(f"{point.name}/") else nullcontext():
        loaded = point.load()
        if callable(loaded) and not inspect.isclass(loaded):
            loaded()
    if inspect.isclass(loaded) and point.name == env_id and not _is_registered(env_id):
        gymnasium.register(env_id, point.value)
