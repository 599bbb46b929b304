"""Trains Stable-Baselines3 with the nearest settings to those of a Tiltyard config.

The config must spell out every setting that is read here, since no default is assumed.
"""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from harness.work import counting_adam
from ruamel.yaml import YAML
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from torch import nn


def build(behavior: dict[str, Any], env: VecEnv, seed: int) -> BaseAlgorithm:
    given, network = behavior["hyperparameters"], behavior["network_settings"]
    if network["normalize"] or given["learning_rate_schedule"] != "constant":
        sys.exit("Only normalize: false and learning_rate_schedule: constant are matched.")
    layers = [network["hidden_units"]] * network["num_layers"]
    common = {
        "policy_kwargs": {"net_arch": layers, "activation_fn": nn.SiLU},
        "learning_rate": given["learning_rate"],
        "batch_size": given["batch_size"],
        "gamma": behavior["reward_signals"]["extrinsic"]["gamma"],
        "seed": seed,
        "device": "cpu",
    }
    if behavior["trainer_type"] == "ppo":
        return PPO(
            "MlpPolicy",
            env,
            n_steps=given["buffer_size"] // env.num_envs,
            n_epochs=given["num_epoch"],
            gae_lambda=given["lambd"],
            clip_range=given["epsilon"],
            ent_coef=given["beta"],
            **common,
        )
    return SAC(
        "MlpPolicy",
        env,
        buffer_size=given["buffer_size"],
        learning_starts=given["buffer_init_steps"],
        tau=given["tau"],
        train_freq=given["steps_per_update"],
        gradient_steps=env.num_envs,
        ent_coef=f"auto_{given['init_entcoef']}",
        **common,
    )


def main() -> None:
    config = YAML(typ="safe").load(Path(sys.argv[1]))
    (behavior,), settings = config["behaviors"].values(), config["env_settings"]
    options = dict(word.split("=", 1) for word in settings["env_args"])
    make = partial(gymnasium.make, settings["env_path"].removeprefix("gym:"), **options)
    env, steps = DummyVecEnv([make] * settings["num_envs"]), behavior["max_steps"]
    with counting_adam(Path(os.environ["BENCHMARK_WORK"])):
        model = build(behavior, env, settings["seed"])
        # Left alone, PPO would finish its rollout and make one more update, after the clock stops.
        model.learn(steps, callback=lambda *_: model.num_timesteps < steps)
    env.close()


if __name__ == "__main__":
    main()
