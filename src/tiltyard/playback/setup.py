"""Exported models and the game to play them in, for `evaluate` and `record`."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tiltyard.acting.frozen import FrozenPolicy, read_model
from tiltyard.acting.unity_rules import package_objections
from tiltyard.config.loading import load_settings, read_raw_config
from tiltyard.config.sections.parameters import Sampler, seeded
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.local import rendering_options
from tiltyard.envs.opening import (
    FROM_PYTHON,
    GymSource,
    is_unity,
    open_environment,
    path_and_source,
)
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.errors import ConfigError, RunError
from tiltyard.playback.models import RunModels, find_models
from tiltyard.playback.playing import PolicyFor
from tiltyard.specs import BehaviorSpec
from tiltyard.training.start.filling_in import draw_seed

logger = logging.getLogger(__name__)

# Not the seed, so that the episodes are new, nor the port, which the trainer may still be using.
_FROM_THE_RUN = ("env_path", "env_args", "num_envs", "num_areas", "timeout_wait", "image_layout")


class PlaySetup:
    """Models and their game. A run supplies its last lessons, and any settings not in `flags`."""

    def __init__(
        self,
        model: str | PathLike[str],
        env: "str | PathLike[str] | GymSource | None",
        flags: Mapping[str, Any],
        *,
        editor: bool,
        best: bool,
        deterministic: bool,
    ) -> None:
        path, self._source = path_and_source(env, editor=editor)
        flags = {**flags, "env": path}
        start = load_settings(results_dir=flags.get("results_dir")).checkpoint_settings
        self._models = find_models(Path(model), Path(start.results_dir), best=best)
        self._deterministic = deterministic
        self.files: dict[str, Path] = {}  # the model of each behavior that has appeared

        if isinstance(self._models, RunModels) and self._models.run.configuration.is_file():
            settings = _settings_from(self._models.run.configuration, flags, editor)
        else:
            settings = load_settings(**flags)
        if settings.env_settings.seed == -1:
            settings = settings.replacing("env_settings", seed=draw_seed())
        self._settings = settings
        self.seed = settings.env_settings.seed

    @property
    def time_scale(self) -> float | None:
        """The game's time scale, or None unless it is a Unity game."""
        has_one = is_unity(self._settings.env_settings.env_path)
        return self._settings.engine_settings.time_scale if has_one else None

    def unplayed(self) -> list[str]:
        """The run's behaviors that the game has not shown so far."""
        return self._models.unplayed if isinstance(self._models, RunModels) else []

    @contextmanager
    def opened(
        self, *, time_scale: float | None = None, rendering: bool = False
    ) -> Iterator[tuple[Environment, PolicyFor]]:
        """The game, and the source of its policies. Each opening starts from the same seed."""
        settings = self._settings
        if time_scale is not None:
            settings = settings.replacing("engine_settings", time_scale=time_scale)
        random = np.random.default_rng(self.seed % 2**32)
        with closing(self._open(settings, rendering)) as game:
            game.set_parameters(self._last_lessons())
            yield game, partial(self._policy, game, random)

    def _open(self, settings: Settings, rendering: bool) -> Environment:
        env = settings.env_settings
        if added := rendering_options(env.env_path or "") if rendering else ():
            settings = settings.replacing("env_settings", env_args=(*(env.env_args or ()), *added))
        try:
            return open_environment(settings, None, (), self._source)
        except ConfigError as error:
            if added and "render_mode" in str(error):
                raise ConfigError(f"{error} --video needs a game with {added[0]}.") from error
            raise

    def _policy(
        self, game: Environment, random: np.random.Generator, name: str, spec: BehaviorSpec
    ) -> FrozenPolicy:
        models, alone = self._models, len(game.specs) == 1
        if is_new := name not in self.files:
            self.files[name] = (
                models if isinstance(models, Path) else models.file(name, alone=alone)
            )
        try:
            policy = FrozenPolicy(self.files[name], spec, random, self._deterministic)
        except RunError as error:
            is_shared = isinstance(models, Path) and not alone
            advice = " To play several behaviors, give their run." if is_shared else ""
            raise RunError(f"For {name!r}: {error}{advice}") from error
        if is_new and isinstance(game, UnityGame) and game.package_version:
            _warn_unless_suited(self.files[name], game.package_version)
        return policy

    def _last_lessons(self) -> dict[str, Sampler]:
        if not isinstance(self._models, RunModels):
            return {}
        status = self._models.status
        return {
            name: each.curriculum[: status.get(name, "lesson_num", 0) + 1][-1].value
            for name, each in seeded(self._settings.environment_parameters, self.seed).items()
        }


def _warn_unless_suited(model: Path, package: str) -> None:
    if objections := package_objections(read_model(model), package):
        logger.warning(
            "%s plays rightly here, but would not inside this game, which has com.unity.ml-agents "
            "%s: %s. Export it again with tiltyard export --unity-package %s.",
            *(model, package, "; ".join(objections), package),
        )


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
    if given is None and env.env_path:
        logger.info("Opening the run's game: %s", shlex.join([env.env_path, *(env.env_args or ())]))
    return settings
