"""Plays a user's Python function, which sees the game's observations and returns its actions."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.game_names import is_script
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Actions, Environment, PythonGame, Steps
from tiltyard.envs.importing import import_named
from tiltyard.errors import ConfigError, GameError

Function = Callable[..., Any]
_EXTRAS = ("action_mask", "behavior")  # given to a function that has a parameter of that name


def import_script(name: str) -> Function:
    """From `module:function`, or `folder/module.py:function`."""
    path, _, attribute = name.rpartition(":")
    dotted = path.removeprefix("./").removesuffix(".py").replace("\\", ".").replace("/", ".")
    module = import_named(dotted, "MODULE:FUNCTION, with the module in the working folder")
    if not callable(function := getattr(module, attribute, None)):
        guess = did_you_mean(attribute, (k for k, each in vars(module).items() if callable(each)))
        raise ConfigError(f"{dotted} has no function {attribute!r}.{guess}")
    _extras(name, function)
    script: Function = function
    return script


class Script:
    """Answers for one behavior. Unity's and the built-in games look as they do to Gymnasium."""

    memory_size = 0

    def __init__(self, name: str, function: Function, game: Environment, behavior: str) -> None:
        # Imported late, since training in Unity otherwise needs no Gymnasium.
        from tiltyard.envs.gymnasium.actions import ActionCodec
        from tiltyard.wrappers.spaces import Spaces

        self._name, self._function, self._extras = name, function, _extras(name, function)
        self._behavior, self._spec = behavior, game.specs[behavior]
        self._game = game if isinstance(game, PythonGame) else None
        self._spaces = Spaces(self._spec)
        self._space = self._game.action_space(behavior) if self._game else self._spaces.action
        self._codec = ActionCodec(self._space)

    def actions(self, steps: Steps) -> Actions:
        """For the waiting rows."""
        if self._game:  # copied, since they may be the game's own state
            agents = steps.agent_id[steps.ended :].tolist()
            seen = list(map(deepcopy, self._game.observations(self._behavior, agents)))
        else:
            seen = [self._spaces.observe(steps, row) for row in range(steps.ended, len(steps))]
        rows = map(self._act, seen, steps.choosable(self._spec.actions).copy())
        continuous, discrete = zip(*rows, strict=True)
        return Actions(np.array(continuous, np.float32), np.array(discrete, np.int64))

    def _act(self, observation: Any, mask: Any) -> tuple[list[float], list[int]]:
        extras = {"action_mask": mask, "behavior": self._behavior}
        action = self._function(observation, **{name: extras[name] for name in self._extras})
        try:
            return self._codec.encode(action)
        except (LookupError, TypeError, ValueError) as error:
            raise GameError(
                f"{self._name} returned {action!r:.200} for {self._behavior!r}. Return a value of "
                f"its action space, {self._space}."
            ) from error


class ScriptedOpponents:
    """Only those that the config names. A checkpoint holds settings too, but never runs code."""

    def __init__(self, settings: Settings, game: Environment) -> None:
        blocks = (each.self_play for each in settings.every_behavior if each.self_play)
        named = (name for block in blocks for name in block.opponents)
        self._names, self._game = set(filter(is_script, named)), game

    def get(self, name: str, behavior: str) -> Script | None:
        if name not in self._names:
            return None
        return Script(name, import_script(name), self._game, behavior)


def _extras(name: str, function: Function) -> list[str]:
    try:
        signature = inspect.signature(function)
        wanted = [each for each in _EXTRAS if each in signature.parameters]
        signature.bind(None, **dict.fromkeys(wanted))
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{name} cannot be called with an observation ({error}). Its only other parameters "
            f"without a default may be {' and '.join(_EXTRAS)}."
        ) from error
    return wanted
