"""`smooth`: what changes of action cost, and what that does to play."""

import re

import gymnasium
import numpy as np
import pytest
import torch

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.games.ball import Ball
from tiltyard.experience.batches import Rollout, Rows
from tiltyard.learners.smoothness import Smoothness
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.policies import saved_filter
from tiltyard.training.judging.play_off import PlayOff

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
        return self._view(), reward, False, self._time == 10, {}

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


def play(folder, game, settings, steps, **flags):
    shared = {"env": game, "num_envs": 16, "env_workers": 0, "seed": 1}
    config = {"default_settings": SMALL | settings}
    run = tiltyard.train(config, max_steps=steps, results_dir=folder, **shared, **flags).folder
    return tiltyard.evaluate(run, episodes=32, **shared).scores[0]


def said(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_a_step_pays_for_changing_more_than_usual_and_never_across_episodes():
    discrete, none = torch.tensor([[0], [0], [1], [0], [0]]), torch.zeros(5, 0)
    continuous = torch.tensor([[0.0], [9.0], [3.0], [0.0], [0.0]])  # the limit is 3
    rows = Rows([], *[torch.zeros(5)] * 3, none, continuous, discrete, none, none, none)
    rollout = Rollout(rows, torch.arange(5), np.array([3, 2]), None, None, None, 1)
    smoothness, reward = Smoothness(ActionHead()), torch.full([5], -100.0)
    smoothness.charge_rollout(reward, rollout)
    assert reward.tolist() == [-100] * 5, "it has not begun"
    smoothness.is_on = True
    smoothness.charge_rollout(reward, rollout)
    # Each kind has three times its usual change in one step of three, and none in the others.
    assert (reward + 100).tolist() == pytest.approx([0, -12 + 6, 6 - 12, 0, 6 + 6], abs=1e-4)
    smoothness.has_sides, paid = True, torch.tensor([125.0, -125, 125, -125, 0])
    smoothness.charge_rollout(reward := paid.clone(), rollout)
    assert (reward - paid).tolist() == pytest.approx([0, -6, -6, 0, 12], abs=1e-4)


@pytest.mark.parametrize(
    ("trainer", "game"),
    [("ppo", Idle), ("poca", Steer), ("sac", Steer), ("off-policy auto", Idle)],
)
def test_each_trainer_drops_the_changes_that_earn_nothing(tmp_path, trainer, game):
    score = play(tmp_path, game, TRAINERS[trainer] | {"smooth": True}, 1_500)
    assert (score.action_change_rate or score.action_jump or 0) < (0.25 if game is Idle else 0.01)


def test_the_policy_itself_learns_to_change_less(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.training.loop.needs_filter", lambda _: False)
    settings = TRAINERS["ppo"] | {"reward_signals": {"extrinsic": {"gamma": 0.5}}}
    rough, smooth = (
        play(tmp_path / str(flag), Steer, settings, 6_000, smooth=flag).action_jump
        for flag in (False, True)
    )
    assert smooth < 0.75 * rough


def test_changes_that_the_score_needs_are_kept(tmp_path, capsys):
    assert play(tmp_path, Row, ON_POLICY, 3_000, smooth=True).mean_reward > 9.7
    assert "no stronger filter did better and kept its score" in said(capsys)
    given = saved_filter(read_checkpoint(next(tmp_path.glob("*/*/checkpoint.pt"))))
    assert given == (0, 0), "a stronger one would gain nothing"


def test_a_fine_tuning_that_loses_skill_ships_its_first_weights(tmp_path, monkeypatch, capsys):
    assert play(tmp_path, Row, TRAINERS["ppo"], 5_000, run_id="first").mean_reward > 9
    monkeypatch.setattr("tiltyard.learners.smoothness._PRICE", 30.0)  # so that it stops rowing
    monkeypatch.setattr("tiltyard.training.loop.rivals_of", lambda *_: [])
    monkeypatch.setattr("tiltyard.training.judging.filtering.choice_by_training", lambda _: None)
    tuned = play(tmp_path, Row, TRAINERS["ppo"], 8_000, smooth=True, initialize_from="first")
    assert "played better before" in said(capsys)
    assert tuned.mean_reward > 9


def test_a_resume_chooses_a_filter_that_is_missing_and_then_keeps_it(tmp_path, monkeypatch, capsys):
    def close(*_, **__):
        raise GameClosed("The game was closed.")

    settings = TRAINERS["ppo"] | {"smooth": True}
    with monkeypatch.context() as patched:
        patched.setattr(PlayOff, "play", close)
        assert play(tmp_path, Steer, settings, 600).action_jump > 0.1
    assert "has no action filter" in said(capsys)
    for is_new in (True, False):
        assert play(tmp_path, Steer, settings, 600, resume=True).action_jump == 0
        assert ("Smoothing the model" in said(capsys)) == is_new


def test_a_resume_does_not_halve_the_changes_again(tmp_path, monkeypatch, capsys):
    def changes_before(steps, **flags):
        play(tmp_path, Idle, TRAINERS["ppo"] | {"smooth": True}, steps, **flags)
        return float(re.findall(r"from about ([\d.]+)", said(capsys))[-1])

    monkeypatch.setattr("tiltyard.learners.smoothness._PRICE", 3.0)  # so that it learns quickly
    assert changes_before(3_000) == changes_before(4_000, resume=True) > 0.1


def test_a_fine_tuning_ships_the_smooth_model_and_exports_it_again(tmp_path, monkeypatch):
    def score(model):
        return tiltyard.evaluate(model, env="game:ball", episodes=24, seed=2).scores[0]

    def train(run, *flags):
        words = ["train", "--run-id", run, "--results-dir", str(tmp_path), "--seed=1", *flags]
        assert main([*words, "--collectors=0", "--env=game:ball", "--env-args", "agents=32"]) == 0
        return score(tmp_path / run / "3DBall.onnx")

    monkeypatch.setattr(Ball, "time_limit", 100)
    rough = train("rough", "--max-steps=20000")
    smooth = train("smooth", "--smooth", "--max-steps=3000", "--initialize-from=rough")
    assert smooth.action_jump < rough.action_jump / 2
    assert smooth.mean_reward > 0.97 * rough.mean_reward > 8
    again = score(tiltyard.export(tmp_path / "smooth", tmp_path / "Again.onnx"))
    assert again.action_jump == smooth.action_jump


def test_a_filter_is_chosen_where_collectors_play_the_game(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.training.judging.filtering._MOST_EPISODES", 20)
    flags = {"env": "game:corridor", "collectors": 1, "max_steps": 600, "smooth": True, "seed": 1}
    run = tiltyard.train(
        {"default_settings": SMALL | TRAINERS["ppo"]}, results_dir=tmp_path, **flags
    )
    assert saved_filter(read_checkpoint(next(run.folder.glob("*/checkpoint.pt"))))
