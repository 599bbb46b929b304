"""What can be played: an `.onnx` file, a checkpoint, a script or chance, for each behavior."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tiltyard.acting.export import export
from tiltyard.acting.frozen import FrozenPolicy, read_model
from tiltyard.acting.policy import AnyPolicy, Decision
from tiltyard.acting.scripts import Function, Script
from tiltyard.acting.unity_rules import package_objections
from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import Actions, Environment
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.errors import ConfigError, RunError
from tiltyard.runs.checkpoints import Checkpoint, Saved, read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.naming import file_name
from tiltyard.runs.policies import saved_actor
from tiltyard.specs import ActionSpec, BehaviorSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Model:
    """It is read at once, since a run that is training deletes its older files."""

    path: Path
    content: onnx.ModelProto | Saved | None  # None acts at random, unless there is a script
    script: Function | None = None

    @classmethod
    def read(cls, path: Path) -> "Model":
        return cls(path, read_checkpoint(path) if path.suffix == ".pt" else read_model(path))

    def policy(
        self, spec: BehaviorSpec, random: np.random.Generator, deterministic: bool
    ) -> AnyPolicy:
        if self.script:
            raise ConfigError(f"{self.path} is a script, and this needs a model. Name a run.")
        if (model := self.content) is None:
            return RandomPolicy(spec.actions, random)
        if not isinstance(model, onnx.ModelProto):
            own = model.spec if isinstance(model, Checkpoint) else spec  # ML-Agents saves none
            if isinstance(model, Checkpoint):
                deterministic |= model.settings.network_settings.deterministic
            model = export(saved_actor(model, model.behavior, own))
        return FrozenPolicy(self.path, spec, random, deterministic, model)


@dataclass(frozen=True, eq=False)
class Models:
    name: str
    models: Model | Mapping[str, Model]  # one for all, or else by the names of behaviors' folders
    run: RunFolder | None = None  # whose game they are played in

    @property
    def is_script(self) -> bool:
        return isinstance(self.models, Model) and self.models.script is not None

    def of(self, behavior: str, *, alone: bool) -> Model:
        """If the behavior is `alone` in its game, a run's only model will do."""
        if isinstance(models := self.models, Model):
            return models
        if file_name(behavior) in models:
            return models[file_name(behavior)]
        if alone and len(models) == 1:
            return next(iter(models.values()))
        raise RunError(
            f"{self.run.path if self.run else self.name} has no model for the behavior "
            f"{behavior!r}, only for: {', '.join(models)}. Check the game."
        )


RANDOM = Models("random", Model(Path("random"), None))


class Policies:
    """Gives the policy for each behavior that a game shows."""

    def __init__(
        self, models: Models, game: Environment, random: np.random.Generator, deterministic: bool
    ) -> None:
        self._models, self._game, self._random = models, game, random
        self._deterministic = deterministic
        self.played: dict[str, Model] = {}

    def __call__(self, name: str, spec: BehaviorSpec) -> AnyPolicy | Script:
        if isinstance(model := self._models.models, Model) and model.script:
            self.played[name] = model
            return Script(str(model.path), model.script, self._game, name)
        return self.policy(name, spec)

    def policy(self, name: str, spec: BehaviorSpec) -> AnyPolicy:
        """For a caller that needs a network's `act`, and so cannot play a script."""
        game, alone = self._game, len(self._game.specs) == 1
        model = self.played.get(name) or self._models.of(name, alone=alone)
        try:
            policy = model.policy(spec, self._random, self._deterministic)
        except RunError as error:
            is_shared = isinstance(self._models.models, Model) and not alone
            advice = " To play several behaviors, give their run." if is_shared else ""
            raise RunError(f"For {name!r}: {error}{advice}") from error
        if name not in self.played and isinstance(game, UnityGame) and game.package_version:
            _warn_unless_suited(model, game.package_version)
        self.played[name] = model
        return policy

    def unplayed(self) -> list[str]:
        """The run's behaviors that the game has not shown so far."""
        models = self._models.models
        by_name = {} if isinstance(models, Model) else models
        return [name for name, model in by_name.items() if model not in self.played.values()]


class RandomPolicy:
    memory_size = 0

    def __init__(self, spec: ActionSpec, random: np.random.Generator) -> None:
        self._spec, self._random = spec, random

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision:
        actions = Actions(*self._spec.sample(self._spec.allowed(mask, len(memory)), self._random))
        return Decision(actions, actions.continuous, memory, memory)


def _warn_unless_suited(model: Model, package: str) -> None:
    content = model.content
    if isinstance(content, onnx.ModelProto) and (faults := package_objections(content, package)):
        logger.warning(
            "%s plays rightly here, but would not inside this game, which has com.unity.ml-agents "
            "%s: %s. Export it again with tiltyard export --unity-package %s.",
            *(model.path, package, "; ".join(faults), package),
        )
