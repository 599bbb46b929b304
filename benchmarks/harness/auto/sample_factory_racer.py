"""Trains Sample Factory with a stopwatch, and with its own settings for MuJoCo."""

import io
import sys
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
import torch
from ruamel.yaml import YAML
from sample_factory.algo.runners.runner import AlgoObserver, Runner
from sample_factory.algo.utils.misc import ExperimentStatus
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner
from sf_examples.mujoco.train_mujoco import parse_mujoco_cfg

from .stopwatch import Stopwatch

_GAMES: list[gymnasium.Env] = []


class Deterministic(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        features = self.model.forward_head(self.model.normalize_obs({"obs": observations}))
        return self.model.action_parameterization.distribution_linear(features)


def export(model: torch.nn.Module, path: Path) -> None:
    """As TorchScript, since the judge has a NumPy that Sample Factory cannot use."""
    was_training, file = model.training, io.BytesIO()
    example = torch.zeros(2, *_GAMES[0].observation_space.shape)
    torch.jit.save(torch.jit.trace(Deterministic(model).eval(), example), file)
    model.train(was_training)
    saved, loaded = file.getvalue(), []

    def act(observations: np.ndarray) -> np.ndarray:
        if not loaded:
            loaded.append(torch.jit.load(io.BytesIO(saved)))
        return loaded[0](torch.tensor(observations)).detach().numpy()

    path.write_bytes(cloudpickle.dumps(act))


class Timekeeper(AlgoObserver):
    def __init__(self) -> None:
        self._stopwatch = Stopwatch.from_environment()

    def on_training_step(self, runner: Runner, training_iteration_since_resume: int) -> None:
        learner = runner.learners[0].learner
        if self._stopwatch.is_due(learner.env_steps):
            self._stopwatch.hand_in(learner.env_steps, partial(export, learner.actor_critic))
        if self._stopwatch.is_over:
            raise KeyboardInterrupt


def make(settings: dict[str, Any], *_: object, **__: object) -> gymnasium.Env:
    options = dict(word.split("=", 1) for word in settings["env_args"])
    _GAMES.append(gymnasium.make(settings["env_path"].removeprefix("gym:"), **options))
    return _GAMES[-1]


def main() -> None:
    config = YAML(typ="safe").load(Path(sys.argv[1]))
    settings = config["env_settings"]
    register_env("race", partial(make, settings))
    flags = config["sample_factory"] | {"env": "race", "seed": settings["seed"], "device": "cpu"}
    _, runner = make_runner(parse_mujoco_cfg([f"--{k}={v}" for k, v in flags.items()]))
    runner.register_observer(Timekeeper())
    status = runner.init() or runner.run()
    for game in _GAMES:
        game.close()
    sys.exit(status == ExperimentStatus.FAILURE)


if __name__ == "__main__":
    main()
