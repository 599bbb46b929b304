"""Quick versions of the learning benchmarks. Each exported model plays episodes it has not seen."""

from contextlib import closing
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

import tiltyard
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.config.loading import load_settings
from tiltyard.envs.local import open_local
from tiltyard.playback.evaluation import play

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SAC = {
    "trainer_type": "sac",
    "hyperparameters": {
        "batch_size": 64,
        "learning_rate": 0.005,
        "learning_rate_schedule": "linear",
        "tau": 0.1,
        "init_entcoef": 0.02,
        "steps_per_update": 16,
    },
}


@pytest.fixture
def score(tmp_path):
    def score(config, env, options=(), copies=1, episodes=200):
        flags = {"env": env, "env_args": options, "num_envs": copies, "seed": 1, "force": True}
        result = tiltyard.train(
            {"default_settings": config}, results_dir=tmp_path, quiet=True, **flags
        )
        (behavior,) = result.behaviors.values()

        def policy(name, spec):
            return FrozenPolicy(behavior.model, spec, np.random.default_rng(0), deterministic=True)

        with closing(open_local(env, options, copies=copies, seed=99)) as game:
            return fmean(play(game, policy, episodes)[behavior.name])

    return score


def example(name, **changes):
    (settings,) = load_settings(EXAMPLES / f"{name}.yaml").behaviors.values()
    return settings.model_dump() | changes


def test_the_demo_balances_the_ball(tmp_path, capsys):
    result = tiltyard.demo(tmp_path)
    assert result.finished
    assert (result.folder / "3DBall.gif").read_bytes().startswith(b"GIF89a")
    assert "3DBall" in (result.folder / "report.html").read_text(encoding="utf-8")
    assert float(capsys.readouterr().out.split("model scores ")[1].split()[0]) > 90


def test_cartpole(score):
    assert (
        score(example("cartpole", max_steps=40_000), "gym:CartPole-v1", copies=8, episodes=8) > 300
    )


@pytest.mark.parametrize(
    "changes", [{"max_steps": 15_000}, SAC | {"max_steps": 6000}], ids=["ppo", "sac"]
)
def test_the_corridor_is_learned_with_memory_and_not_without(score, changes):
    config, options = example("corridor", **changes), ["agents=32", "length=4"]
    config["network_settings"]["memory"]["sequence_length"] = 4
    assert score(config, "game:corridor", options) > 0.9
    config["network_settings"]["memory"] = None
    assert score(config, "game:corridor", options) < 0.25


def test_entities_are_told_apart(score):
    # Going by the keys alone gets 0.61 at best.
    assert score(example("entities", max_steps=10_000), "game:entities", ["agents=64"]) > 0.85


def test_pixels_with_a_goal(score):
    # No policy that ignores the goal averages above 0.
    assert score(example("grid", max_steps=30_000), "game:grid", ["agents=64"]) > 0.4


@pytest.mark.parametrize(
    "config",
    [
        {
            "trainer_type": "ppo",
            "hyperparameters": {"batch_size": 64, "buffer_size": 256, "learning_rate": 0.003},
            "max_steps": 6000,
        },
        SAC | {"max_steps": 6000},
    ],
    ids=["ppo", "sac"],
)
def test_a_nested_camera_and_joints_environment(score, config):
    network = {"hidden_units": 32, "num_layers": 1, "vis_encode_type": "fully_connected"}
    config = config | {"network_settings": network, "reward_signals": {"extrinsic": {"gamma": 0.5}}}
    # Random play gets 0.43, and getting only the arm or only the grip right at most 0.75.
    assert score(config, "gym:tests.envs.robot:Robot-v0", copies=16, episodes=64) > 0.8
