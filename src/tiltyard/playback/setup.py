"""The game that models are played in."""

import logging
import math
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tiltyard.config.game_names import FROM_PYTHON, is_unity
from tiltyard.config.loading import load_settings, read_raw_config
from tiltyard.config.sections.parameters import Sampler, seeded
from tiltyard.config.sections.settings import EnvSettings, Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.importing import restoring_import_path
from tiltyard.envs.local import rendering_options
from tiltyard.envs.opening import (
    GymSource,
    open_environment,
    path_and_source,
)
from tiltyard.errors import ConfigError
from tiltyard.playback.models import Models, Policies
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.status import Status
from tiltyard.runs.steering.state import read_state
from tiltyard.system.machine import usable_cores
from tiltyard.training.start.filling_in import draw_seed

if TYPE_CHECKING:
    from tiltyard.envs.gymnasium.environment import GymnasiumEnvironment

logger = logging.getLogger(__name__)

# Not the seed, so that the episodes are new, nor the port, which the trainer may still be using.
_FROM_THE_RUN = ("env_path", "env_args", "num_envs", "num_areas", "timeout_wait", "image_layout")
_MOST_COPIES = 16  # of a Python game. They step in turn, and more would not make acting cheaper
_EPISODES_PER_PLAYER = 100  # that make up for its launch


class PlaySetup:
    """A run supplies its game, its last lessons, and any settings that are not in `flags`.

    Of the run's copies of the game, only those are opened that so many `episodes` can use.
    """

    def __init__(
        self,
        run: RunFolder | None,
        env: "str | PathLike[str] | GymSource | None",
        flags: Mapping[str, Any],
        *,
        editor: bool,
        deterministic: bool,
        episodes: int = sys.maxsize,
    ) -> None:
        path, self.source = path_and_source(env, editor=editor)
        self._run, self._deterministic = run, deterministic
        flags = {**flags, "env": path}
        if run and run.configuration.is_file():
            self._read = partial(_settings_from, run.configuration, flags, editor)
        else:
            self._read = partial(load_settings, **flags)
        game = (settings := self._read()).env_settings
        if path is None and game.env_path:
            words = [game.env_path, *(game.env_args or ())]
            logger.info("Opening the run's game: %s", shlex.join(words))
        if flags.get("num_envs") is None:
            settings = settings.replacing("env_settings", num_envs=_useful_copies(game, episodes))
        if game.seed == -1:
            settings = settings.replacing("env_settings", seed=draw_seed())
        self.settings, self.seed = settings, settings.env_settings.seed
        self.random = np.random.default_rng(self.seed % 2**32)

    @property
    def time_scale(self) -> float | None:
        """The game's time scale, or None unless it is a Unity game."""
        has_one = is_unity(self.settings.env_settings.env_path)
        return self.settings.engine_settings.time_scale if has_one else None

    @property
    def is_in_editor(self) -> bool:
        return self.settings.env_settings.env_path is None

    @property
    def is_vector_env(self) -> bool:
        """Such a game is the user's own object, which cannot be opened twice."""
        return self.source is not None and not callable(self.source)

    def reseed(self, game: Environment, seed: int) -> None:
        """Start a `VectorEnv` as a new opening would."""
        self.random = np.random.default_rng(seed % 2**32)
        cast("GymnasiumEnvironment", game).reseed(seed % 2**31)
        game.set_parameters(self.last_lessons())

    @contextmanager
    def opened(
        self, *, time_scale: float | None = None, rendering: bool = False, seed: int | None = None
    ) -> Iterator[Environment]:
        """Each opening starts from the same seed, unless it is given another."""
        seed = self.seed if seed is None else seed
        settings = self.settings.replacing("env_settings", seed=seed)
        self.random = np.random.default_rng(seed % 2**32)
        if time_scale is not None:
            settings = settings.replacing("engine_settings", time_scale=time_scale)
        with restoring_import_path(), closing(self._open(settings, rendering)) as game:
            game.set_parameters(self.last_lessons())
            yield game

    def policies(self, models: Models, game: Environment) -> Policies:
        return Policies(models, game, self.random, self._deterministic)

    def last_lessons(self) -> dict[str, Sampler]:
        """As they are now, for a run that is training."""
        if self._run is None:
            return {}
        status, state = Status(self._run, keep=True), read_state(self._run.logs)
        live = state.lessons if state and state.state == "running" else {}
        return {
            name: each.curriculum[: live.get(name, status.get(name, "lesson_num", 0)) + 1][-1].value
            for name, each in seeded(self._read().environment_parameters, self.seed).items()
        }

    def _open(self, settings: Settings, rendering: bool) -> Environment:
        env = settings.env_settings
        if added := rendering_options(env.env_path or "") if rendering else ():
            settings = settings.replacing("env_settings", env_args=(*(env.env_args or ()), *added))
        try:
            return open_environment(settings, None, (), self.source)
        except ConfigError as error:
            if added and "render_mode" in str(error):
                raise ConfigError(
                    f"{error} --video and --worst film a game with {added[0]}."
                ) from error
            raise


def _useful_copies(env: EnvSettings, episodes: int) -> int:
    """Training may have had far more, and on a larger machine."""
    if not is_unity(env.env_path):
        return min(env.num_envs, episodes, _MOST_COPIES)
    if env.seed != -1:  # several players answer in no fixed order
        return 1
    return min(env.num_envs, math.ceil(episodes / _EPISODES_PER_PLAYER), usable_cores())


def _settings_from(configuration: Path, flags: Mapping[str, Any], editor: bool) -> Settings:
    """Read only a run's game settings, so that it opens without its trainer's plug-ins."""
    raw = read_raw_config(configuration, **flags)
    trained = raw.data.get("env_settings")
    trained = trained if isinstance(trained, dict) else {}
    path, given = trained.get("env_path"), flags["env"]
    data: dict[str, Any] = {
        "default_settings": {},
        "environment_parameters": raw.data.get("environment_parameters"),
    }
    # One game's arguments mean nothing to another.
    if given in (None, path) and not (editor and path):
        data["env_settings"] = {key: trained[key] for key in _FROM_THE_RUN if key in trained}
        data["engine_settings"] = raw.data.get("engine_settings") or {}
    settings = replace(raw, data=data).resolve()
    env = settings.env_settings
    if given is None and env.env_path == FROM_PYTHON:
        raise ConfigError(
            f"{configuration.parent} was trained on a Python object. Pass that again as env=..., "
            "or name a game with --env."
        )
    return settings
