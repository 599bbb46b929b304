"""`smooth`: what changes of action cost, and what that does to play."""

import gymnasium
import numpy as np
import pytest
import torch

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.experience.batches import Rollout, Rows
from tiltyard.learners.smoothness import Smoothness
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.judging.shipping import ship
from tiltyard.training.smoothing import Smoothing

SMALL = {"network_settings": {"hidden_units": 16, "num_layers": 1}}
QUICK = {"batch_size": 64, "learning_rate": 0.01, "learning_rate_schedule": "constant"}
ON_POLICY = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}
TRAINERS = {
    "ppo": {"trainer_type": "ppo", "hyperparameters": QUICK | {"buffer_size": 256}},
    "poca": {"trainer_type": "poca", "hyperparameters": QUICK | {"buffer_size": 256}},
    "sac": {"trainer_type": "sac", "hyperparameters": QUICK | {"steps_per_update": 8}},
    "off-policy auto": {
        "trainer_type": "auto",
        "hyperparameters": {"batch_size": 64, "critic_units": 16, "steps_per_update": 8},
    },
}


class Idle(gymnasium.Env):
    """Pays alike for any action."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self._time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, self._time = self._pay(action), self._time + 1
        return self._view(), reward, self._time == 10, False, {}

    def _pay(self, action):
        return 1.0

    def _view(self):
        return np.zeros(1, np.float32)


class Steer(Idle):
    action_space = gymnasium.spaces.Box(-1, 1, (1,))


class Row(Idle):
    """Pays only for pulling each oar in turn."""

    def _pay(self, action):
        return float(action == self._time % 2)

    def _view(self):
        return np.float32([self._time % 2])


@pytest.fixture(autouse=True)
def _short_windows(monkeypatch):
    monkeypatch.setattr("tiltyard.training.smoothing._LEAST_STEPS", 100)


def play(folder, game, settings, steps, **flags):
    shared = {"env": game, "num_envs": 16, "env_workers": 0, "seed": 1}
    config = {"default_settings": SMALL | settings}
    run = tiltyard.train(config, max_steps=steps, results_dir=folder, **shared, **flags).folder
    return tiltyard.evaluate(run, episodes=32, **shared).scores[0]


def test_a_step_pays_for_changing_more_than_usual_and_never_across_episodes():
    discrete, none = torch.tensor([[0], [0], [1], [0], [0]]), torch.zeros(5, 0)
    continuous = torch.tensor([[0.0], [9.0], [3.0], [0.0], [0.0]])  # the limit is 3
    rows = Rows([], *[torch.zeros(5)] * 3, none, continuous, discrete, none, none, none)
    rollout = Rollout(rows, torch.arange(5), np.array([3, 2]), None, None, None, 1)
    smoothness, reward = Smoothness(ActionHead()), torch.full([5], 2.0)
    smoothness.charge_rollout(reward, rollout)
    assert reward.tolist() == [2] * 5, "it has not begun"
    smoothness.weights = 1.0, 0.5
    smoothness.charge_rollout(reward, rollout)
    assert reward.tolist() == [2, 2, 1, 2, 3], "the costs are 0.5, 1 and 0, times the rewards' size"


@pytest.mark.parametrize(
    ("trainer", "game"),
    [("ppo", Idle), ("poca", Steer), ("sac", Steer), ("off-policy auto", Idle)],
)
def test_each_trainer_drops_the_changes_that_earn_nothing(tmp_path, trainer, game):
    score = play(
        tmp_path, game, TRAINERS[trainer] | {"smooth": True}, 8_000 if trainer == "ppo" else 4_000
    )
    state = read_checkpoint(tmp_path / "ppo" / "Agent" / "checkpoint.pt").progress["smoothing"]
    assert sum(state["first"]) > 0.2
    assert (score.action_change_rate or score.action_jump or 0) < sum(state["first"]) / 2


def test_changes_that_the_score_needs_are_kept_even_after_an_overshoot(
    tmp_path, monkeypatch, capsys
):
    assert play(tmp_path, Row, ON_POLICY, 3_000, run_id="rough").mean_reward > 9.5
    adapt = Smoothing._adapt

    def overshoot(self, *arguments):
        adapt(self, *arguments)
        self._state.costs = [30.0 if self._state.steps < 3_000 else 0.01] * 2

    monkeypatch.setattr(Smoothing, "_adapt", overshoot)
    score = play(
        tmp_path,
        Row,
        TRAINERS["ppo"]
        | {
            "network_settings": {
                "hidden_units": 16,
                "num_layers": 1,
                "normalize": True,
                "layer_norm": True,
            }
        },
        8_000,
        initialize_from="rough",
        smooth=True,
    )
    said = " ".join(capsys.readouterr().out.split())
    assert "Smoothing has lowered Agent's score" in said
    assert "unless its score needs them" in said
    assert score.mean_reward > 9


def test_the_changes_that_are_reported_are_those_of_the_weights_that_ship(
    tmp_path, monkeypatch, capsys
):
    def ship_earlier(trainer, choice):
        earlier = trainer.checkpoint()
        earlier.progress["smoothing"] |= {"latest": [0.77, 0.0], "is_smooth": False}
        ship(trainer, choice._replace(earlier=earlier))

    monkeypatch.setattr("tiltyard.training.loop.ship", ship_earlier)
    play(tmp_path, Row, ON_POLICY | {"smooth": True}, 3_000)
    assert "to 0.77. More steps" in " ".join(capsys.readouterr().out.split())


def test_a_fine_tuning_ships_the_smooth_model(tmp_path):
    def train(run, *flags):
        words = ["train", "--run-id", run, "--results-dir", str(tmp_path), "--seed=1", *flags]
        assert main([*words, "--env=game:ball", "--env-args", "agents=32"]) == 0
        return tiltyard.evaluate(tmp_path / run, episodes=32, max_decisions=200, seed=2).scores[0]

    rough = train("rough", "--max-steps=30000")
    for collectors in "01":
        flags = "--max-steps=20000", "--initialize-from=rough", f"--collectors={collectors}"
        smooth = train(f"smooth{collectors}", "--smooth", *flags)
        assert smooth.action_jump < rough.action_jump / 2
        assert smooth.mean_reward > 0.97 * rough.mean_reward > 15
