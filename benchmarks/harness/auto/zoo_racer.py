"""Trains Stable-Baselines3's PPO or SBX with a stopwatch, and with settings in RL Zoo's terms."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
from ruamel.yaml import YAML
from stable_baselines3 import PPO
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from .stopwatch import Stopwatch


def main() -> None:
    config = YAML(typ="safe").load(Path(sys.argv[1]))
    zoo, settings = config["zoo"], config["env_settings"]
    options = dict(word.split("=", 1) for word in settings["env_args"])
    make = partial(gymnasium.make, settings["env_path"].removeprefix("gym:"), **options)
    env, normalizer = DummyVecEnv([make] * zoo.pop("n_envs")), None
    if zoo.pop("normalize", False):
        env = normalizer = VecNormalize(env, gamma=zoo["gamma"])
    if network := zoo.get("policy_kwargs"):
        network["activation_fn"] = getattr(nn, network["activation_fn"])
    for key, value in zoo.items():
        if str(value).startswith("lin_"):
            zoo[key] = LinearSchedule(float(value.removeprefix("lin_")), end=0, end_fraction=1)
    budget = zoo.pop("n_timesteps", sys.maxsize)  # only a schedule needs it
    algorithm = getattr(import_module("sbx"), config["sbx"]) if "sbx" in config else PPO
    model = algorithm("MlpPolicy", env, seed=settings["seed"], device="cpu", **zoo)
    stopwatch, policy = Stopwatch.from_environment(), model.policy

    def act(observations: np.ndarray) -> np.ndarray:
        seen = normalizer.normalize_obs(observations) if normalizer else observations
        return policy.predict(seen, deterministic=True)[0]

    def goes_on(*_: object) -> bool:
        if stopwatch.is_due(steps := model.num_timesteps):
            stopwatch.hand_in(steps, lambda path: path.write_bytes(cloudpickle.dumps(act)))
        return not stopwatch.is_over

    model.learn(budget, callback=goes_on)
    env.close()


if __name__ == "__main__":
    main()
