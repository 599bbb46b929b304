"""The running game behind a wrapper."""

import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from pydantic import ValidationError

from tiltyard.config.sections.parameters import Sampler, read_sampler
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.environment import Actions, GameClosed, Steps
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.envs.unity.protocol.schema import EDITOR_PORT
from tiltyard.envs.unity.side_channels import SideChannel
from tiltyard.errors import ConfigError, GameError
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

Build: TypeAlias = str | PathLike[str] | None  # None is the Editor

_MAX_IDLE_STEPS = 10_000  # reports in a row from agents other than those that are wanted


class LaunchOptions(TypedDict, total=False):
    """The keyword arguments that all wrappers take. `GameHandle` has their defaults."""

    seed: int | None
    no_graphics: bool
    time_scale: float
    env_args: Sequence[str]
    parameters: Mapping[str, Any] | None
    side_channels: Sequence[SideChannel]
    port: int | None
    timeout_wait: int
    log_folder: str | PathLike[str] | None


class GameHandle:
    """Runs one build or the Editor. `send` does not wait, so several games can step at once."""

    def __init__(
        self,
        path: Build,
        *,
        seed: int | None = None,
        no_graphics: bool = False,
        time_scale: float = 20.0,
        env_args: Sequence[str] = (),
        parameters: Mapping[str, Any] | None = None,
        side_channels: Sequence[SideChannel] = (),
        port: int | None = None,
        timeout_wait: int = 60,
        log_folder: str | PathLike[str] | None = None,
    ) -> None:
        try:
            self._engine = EngineSettings(no_graphics=no_graphics, time_scale=time_scale)
            self._settings = EnvSettings(
                env_path=None if path is None else fspath(path),
                env_args=env_args,  # type: ignore[arg-type]  # any sequence, or one line
                base_port=port,
                timeout_wait=timeout_wait,
                max_lifetime_restarts=0,  # The caller could not tell that its episodes were lost.
            )
        except ValidationError as error:
            raise ConfigError(_first_error(error)) from None
        self._parameters = _read_parameters(parameters)
        self._log_folder = None if log_folder is None else Path(log_folder)
        self._channels = side_channels
        self._opening_messages = [list(channel.message_queue) for channel in side_channels]
        self._steps: Mapping[str, Steps] | None  # the report that awaits an answer
        self._seed: int
        self._is_unused: bool  # True until the first reset after a launch
        self._launch(random.SystemRandom().randrange(2**31) if seed is None else seed)

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._env.specs

    def reset(self, seed: int | None, parameters: Mapping[str, Any] | None) -> None:
        """Restart all episodes. A seed relaunches the build, since Unity reads it at start-up."""
        self._check_open()
        self._parameters |= _read_parameters(parameters)
        has_changes = parameters or any(channel.message_queue for channel in self._channels)
        if self._is_unused and seed in (None, self._seed) and not has_changes:
            self._is_unused = False
            return
        if seed is not None and self._settings.env_path is not None:
            self._env.close()
            for channel, messages in zip(self._channels, self._opening_messages, strict=True):
                channel.message_queue[:0] = messages
            self._launch(seed)
        else:
            if seed is not None:
                logger.warning("The Editor takes a seed only when Play is pressed. Ignoring it.")
            self._env.set_parameters(self._parameters)
            self._env.reset()
            self._steps = None
        self._is_unused = False

    def reports(self, wanted: str) -> Iterator[Mapping[str, Steps]]:
        """Yield the steps that await an answer, then later ones for as long as the caller asks.

        Agents that the caller passes over idle. `wanted` says, for an error, who was expected.
        """
        for _ in range(_MAX_IDLE_STEPS):
            yield self._receive()
            self.send({})
        raise GameError(
            f"The game made {_MAX_IDLE_STEPS:,} steps with no decision from {wanted}. "
            f"Its behaviors so far: {', '.join(self.specs)}."
        )

    def steps_of(self, behavior: str) -> Iterator[Steps]:
        return (report[behavior] for report in self.reports(repr(behavior)) if behavior in report)

    def first_decision(self, behavior: str) -> Steps:
        return next(steps for steps in self.steps_of(behavior) if len(steps) > steps.ended)

    def only_behavior(self) -> str:
        first, *others = self._receive()
        if others:
            raise ConfigError(
                f"The game has the behaviors {', '.join([first, *others])}. "
                "Choose one with behavior=NAME, or use UnityParallelEnv."
            )
        return first

    def send(self, actions: Mapping[str, Actions]) -> None:
        """Answer the latest report. Behaviors that are left out idle."""
        idle = {
            name: steps.idle_actions(self.specs[name].actions)
            for name, steps in self._receive().items()
            if name not in actions
        }
        self._env.send({**idle, **actions})
        self._steps = None

    def close(self) -> None:
        self._is_open = False
        self._env.close()

    def _launch(self, seed: int) -> None:
        self._env = UnityEnvironment(
            self._settings,
            self._engine,
            seed=int(seed) % 2**31,
            log_folder=self._log_folder,
            side_channels=self._channels,
            editor_port=self._settings.base_port or EDITOR_PORT,
        )
        self._env.set_parameters(self._parameters)
        self._env.reset()
        self._seed = seed
        self._steps = None
        self._is_open = self._is_unused = True

    def _receive(self) -> Mapping[str, Steps]:
        self._check_open()
        if self._steps is None:
            try:
                self._steps = self._env.receive().steps
            except (GameClosed, GameError) as error:
                self.close()
                raise GameError(str(error)) from None
        return self._steps

    def _check_open(self) -> None:
        if not self._is_open:
            raise GameError("The game has closed. Make a new environment.")


@contextmanager
def closed_on_error(game: GameHandle) -> Iterator[GameHandle]:
    """Close the game if a constructor fails, since its caller then has nothing to close."""
    try:
        yield game
    except BaseException:
        game.close()
        raise


def _read_parameters(parameters: Mapping[str, Any] | None) -> dict[str, Sampler]:
    samplers = {}
    for name, value in (parameters or {}).items():
        try:
            samplers[name] = read_sampler(value if isinstance(value, Mapping) else float(value))
        except (TypeError, ValueError):
            raise ConfigError(
                f"The environment parameter {name!r} is {value!r}. Give a number, or a valid "
                "sampler_type and sampler_parameters."
            ) from None
    return samplers


def _first_error(error: ValidationError) -> str:
    first = error.errors()[0]
    name = str(first["loc"][0]).removeprefix("base_")
    return f"{name}={first['input']!r}: {first['msg'].removeprefix('Value error, ')}"
