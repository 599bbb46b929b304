"""Calling a game's own code, and reading what it returns however loosely that is written."""

import reprlib
import traceback
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np
from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray

from tiltyard.config.redaction import REDACTED, redacted
from tiltyard.errors import GameError, TiltyardError

Result = TypeVar("Result")
Info = Mapping[Any, Any]

MISSING_PACKAGE = (ImportError, DependencyNotInstalled)
RESET = ("observation", "info")
STEP = ("observation", "reward", "terminated", "truncated", "info")

_NUMBERS, _SEQUENCES = (float, int, np.number), (tuple, list)
_FLAGS = (bool, np.bool_)
_CONTRACTS = {
    "reset()": "It must take the keywords seed and options, and return (observation, info).",
    "step()": f"It must return ({', '.join(STEP)}), as they are declared.",
}
_OLD_GYM = (
    " If it is written for old Gym's API, see "
    "https://gymnasium.farama.org/introduction/migration_guide."
)
_SEVERAL_AGENTS = (
    " If the game has several agents, make both of its spaces Tuples with a part for each, or give "
    "it PettingZoo's interface."
)
# Modules that pass calls on to a game, and hold none of its own code.
_GO_BETWEENS = (
    *("gymnasium.core", "gymnasium.envs.registration", "gymnasium.spaces", "gymnasium.utils"),
    *("gymnasium.vector", "gymnasium.wrappers", "pettingzoo.env_registry", "pettingzoo.utils"),
    *("importlib", "numpy", "tiltyard"),
)


def call(name: str, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Call a game. Only a fault inside its own code keeps the traceback, which its author needs."""
    try:
        return function(*args, **kwargs)
    except MISSING_PACKAGE as error:
        raise missing_package(f"The environment's {name}", error) from error
    except Exception as error:
        if isinstance(error, TiltyardError | MemoryError) or arose_in_game(error):
            raise
        advice = f" {_CONTRACTS[name]}{_OLD_GYM}" if name in _CONTRACTS else ""
        raise GameError(f"The environment's {name} failed ({summed_up(error)}).{advice}") from error


def reset_with(env: Any, seed: int | None, options: dict[str, Any] | None) -> Any:
    try:
        return call("reset()", env.reset, seed=seed, options=options)
    except Exception as error:
        if not options or isinstance(error, TiltyardError):
            raise
        raise GameError(
            f"The environment failed to reset with the options {options} ({summed_up(error)}). "
            "They come from environment_parameters."
        ) from error


def missing_package(subject: str, error: BaseException) -> GameError:
    cause = f" ({error.__cause__})" if isinstance(error.__cause__, ImportError) else ""
    return GameError(f"{subject} needs a package that is not installed: {error}{cause}")


def open_copy(make: Callable[[], Result], already_open: int) -> Result:
    try:
        return make()
    except (Exception, SystemExit) as error:  # some games exit when their port is taken
        if already_open:
            raise cannot_copy(already_open, error) from error
        raise


def cannot_copy(already_open: int, error: BaseException) -> GameError:
    return GameError(
        f"Copy {already_open + 1} of the game failed to start ({summed_up(error)}). If no more "
        f"can be open at once, pass --num-envs {already_open}. If each needs a process of its own, "
        "pass as many --env-workers as there are copies."
    )


def failed_to_start(name: str, options: Mapping[str, Any], error: BaseException) -> str:
    given = f"the options {', '.join(options)}" if options else "no options"
    cause = without_values(summed_up(error), options)
    return f"{name} failed to start with {given} ({cause}). Check --env-args."


def without_values(message: str, options: Mapping[str, Any]) -> str:
    """Options may be secrets, and errors repeat them. Gymnasium's end with them all."""
    message = message.partition(" was raised from the environment creator")[0]
    for key, value in options.items():
        if isinstance(value, Mapping):
            message = without_values(message, value)
        elif isinstance(value, list | tuple):
            for each in value:
                message = without_values(message, {key: each})
        elif redacted(word := f"{key}={value}", "env_args") != word:
            message = message.replace(str(value), REDACTED) if str(value) else message
    return message


def game_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The frames of its traceback that are in a game's own code, with their line numbers."""
    return [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS)
    ]


def arose_in_game(error: BaseException) -> bool:
    """Otherwise the game could not be called, or a wrapper could not use what it returned."""
    if game_frames(error):
        return True
    earlier = error.__cause__ or error.__context__  # `gymnasium.make` raises errors anew
    return type(earlier) is type(error) and earlier is not None and arose_in_game(earlier)


def summed_up(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).rstrip('.')}"


def shown(value: Any) -> str:
    """A value as an error message shows it."""
    return _Brief().repr(value)


class _Brief(reprlib.Repr):
    def repr_ndarray(self, array: NDArray[Any], level: int) -> str:
        if array.size > self.maxlist:
            return f"<array of shape {array.shape}>"
        return f"array({self.repr1(array.tolist(), level)})"


def refuse(method: str, value: Any, part: str, expected: str, advice: str = "") -> NoReturn:
    raise GameError(
        f"The environment's {method} returned {shown(value)} as {part}. Return {expected} there."
        f"{advice}"
    )


def unpack(method: str, result: Any, parts: Sequence[str]) -> Sequence[Any]:
    """`result`, if it has those parts. Old Gym's observation alone can be a pair of numbers."""
    is_whole = isinstance(result, _SEQUENCES) and len(result) == len(parts)
    if is_whole and not (
        parts is RESET and isinstance(result[1], _NUMBERS) and result[1] is not False
    ):
        return result  # type: ignore[no-any-return]
    raise GameError(
        f"The environment's {method} returned {shown(result)}, but it must return "
        f"{len(parts)} values: ({', '.join(parts)}).{_OLD_GYM}"
    )


def read_step(result: Any, method: str = "step()") -> tuple[Any, float, bool, bool, Info]:
    """One agent's observation, reward, `terminated`, `truncated` and info."""
    # Nearly every step is well formed, and a small game's is over in microseconds.
    if type(result) is tuple and len(result) == len(STEP):
        _, reward, terminated, truncated, info = result
        are_flags = type(terminated) in _FLAGS and type(truncated) in _FLAGS
        if are_flags and isinstance(reward, _NUMBERS) and type(info) is dict:
            return result
    observation, reward, terminated, truncated, info = unpack(method, result, STEP)
    flags = read_flag(terminated, "terminated", method), read_flag(truncated, "truncated", method)
    return observation, read_reward(reward, method), *flags, read_info(info, method)


def as_number(value: Any) -> float | None:
    """A number, alone or as the only element of an array, tensor or list. Otherwise None."""
    with suppress(TypeError, ValueError, OverflowError):
        value = value.item() if hasattr(value, "item") else np.asarray(value).item()
        return float(value) if hasattr(value, "__float__") else None
    return None


def read_reward(value: Any, method: str = "step()") -> float:
    if isinstance(value, _NUMBERS):
        return float(value)
    if (number := as_number(value)) is None:
        advice = _SEVERAL_AGENTS if isinstance(value, list | tuple | dict | np.ndarray) else ""
        refuse(method, value, "the reward", "one number", advice)
    return number


def read_flag(value: Any, name: str, method: str = "step()") -> bool:
    if type(value) in _FLAGS:
        return bool(value)
    if (number := as_number(value)) is None and not _is_nothing(value):
        refuse(method, value, name, "True or False")
    return bool(number)


def read_info(value: Any, method: str) -> Info:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if not _is_nothing(value):
        refuse(method, value, "the info", "a dict, which may be empty,")
    return {}


def _is_nothing(value: Any) -> bool:
    if isinstance(value, Sized) and getattr(value, "ndim", None) != 0:
        return not len(value)
    return not value
