"""Whole runs with no config."""

import math
import sys
import time

import gymnasium
import numpy as np
import pytest

import tiltyard
from tests.training.judging.test_scores import paying
from tests.training.synthetic import Synthetic, fail_with, plain, run
from tiltyard.cli import mlagents
from tiltyard.config.loading import AUTO_CONFIG, load_settings
from tiltyard.experience.n_step import NStepReplay
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training import budget

BALL = {"env": "game:ball", "seed": 1, "max_steps": 1500}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(result):
    return read_checkpoint(next(result.folder.glob("*/checkpoint.pt")))


def with_method(method, **settings):
    own = {"trainer_type": "auto", "hyperparameters": {"method": method}}
    return {"default_settings": own | settings}


def score(config, **flags):
    result = tiltyard.train(config, seed=1, quiet=True, force=True, **flags)
    return tiltyard.evaluate(result.folder, episodes=48, seed=2, quiet=True).mean_reward


def test_it_prints_its_reasons_in_place_of_its_settings(capsys):
    tiltyard.train(**BALL)
    text = " ".join(capsys.readouterr().out.split())
    assert "It learns on-policy, since the game is fast" in text
    assert "It plans for 1,500 steps" in text
    assert "batch_size" not in text


@pytest.mark.parametrize("config", [None, with_method("off_policy")], ids=["on", "off"])
def test_a_rerun_from_the_saved_configuration_gives_the_same_weights(config):
    first = tiltyard.train(config, quiet=True, **BALL | {"max_steps": 800})
    second = tiltyard.train(first.folder / "configuration.yaml", run_id="again", quiet=True)
    assert saved(first).is_trained
    assert plain(saved(second).parts) == plain(saved(first).parts)


def test_it_resumes_with_a_new_budget_and_starts_other_runs():
    first = saved(tiltyard.train(with_method("off_policy"), **BALL | {"max_steps": 600}))
    resumed = saved(tiltyard.train(resume=True, max_steps=700))
    assert 700 < resumed.step < 720
    assert resumed.settings.hyperparameters == first.settings.hyperparameters
    started = saved(tiltyard.train(run_id="next", initialize_from="ppo", **BALL | {"max_steps": 0}))
    assert plain(started.parts["actor"]) == plain(resumed.parts["actor"])


def test_mlagents_learn_and_runs_that_start_from_it_still_use_ppo(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["mlagents-learn", "--env=game:ball", "--max-steps=50"])
    assert mlagents.learn() == 0
    for flags in {"resume": True}, {"initialize_from": "ppo", "run_id": "next"}:
        assert saved(tiltyard.train(**BALL | flags)).settings.trainer_type == "ppo"


def test_groups_teams_and_speed_are_seen_in_the_game(tmp_path):
    game = Synthetic(teams={"Test": [0, 0, 1, 1]})
    settings = run(game, tmp_path, AUTO_CONFIG, max_steps=100).trainers["Test"].settings
    assert settings.hyperparameters.uses_groups
    assert settings.self_play
    assert load_settings(tmp_path / "ppo" / "configuration.yaml").behavior("Test") == settings


def test_group_rewards_count_towards_the_plateau_of_an_endless_game(tmp_path, monkeypatch):
    def pay_the_group(tick):
        tick.steps["Test"].group_reward[:] = 2

    seen = []
    monkeypatch.setattr(budget.Budget, "see_rewards", lambda _, total, *__: seen.append(total))
    events = dict.fromkeys(range(30), pay_the_group) | {30: fail_with(KeyboardInterrupt())}
    run(Synthetic(length=10**6, events=events), tmp_path, with_method("on_policy"))
    assert set(seen) == {8}


def test_a_slow_game_is_learned_off_policy(tmp_path):
    def slowly(tick):
        time.sleep(0.004)  # for four agents
        tick.steps["Test"].group_id = tick.steps["Test"].group_reward = None

    game = Synthetic(events=dict.fromkeys(range(100), slowly))
    trainer = run(game, tmp_path, AUTO_CONFIG, max_steps=20).trainers["Test"]
    assert trainer.settings.hyperparameters.off_policy


def test_without_a_budget_it_learns_the_ball_and_stops_by_itself(monkeypatch, capsys):
    monkeypatch.setitem(budget._PATIENCE, False, 10_000)
    config = with_method("on_policy", objective={"episodes": 12})
    result = tiltyard.train(config, env="game:ball", seed=1)
    assert "has stopped improving" in capsys.readouterr().out
    assert result.finished
    assert result.behaviors["3DBall"].steps < 200_000
    assert tiltyard.evaluate(result.folder, episodes=12, quiet=True).mean_reward > 90


def test_a_time_limit_is_planned_for():
    result = tiltyard.train(env="game:ball", seed=1, time_limit=1.5, quiet=True)
    assert saved(result).parts["actor"]["log_std"].exp().max() < 0.55  # it starts at 0.6


def test_off_policy_learning_needs_few_steps():
    flags = {"env": "game:ball", "max_steps": 7000}
    assert score({"default_settings": {"trainer_type": "ppo"}}, **flags) < 5
    assert score(with_method("off_policy"), **flags) > 30


def test_the_maze_is_escaped_only_with_exploration():
    flags = {"env": "game:maze", "env_args": ["agents=32"], "max_steps": 60_000}
    blind = {"default_settings": {"trainer_type": "auto", "hyperparameters": {"exploration": 0}}}
    assert score(blind, **flags) < 0.1 < 0.9 < score(None, **flags)


class Coin(gymnasium.Env):
    """Only the coin pays. Random play finds it now and then, and the walls are more unusual."""

    observation_space = gymnasium.spaces.Box(-3, 3, (4,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, order=(0, 1, 2, 3)):
        self.order = list(order)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.place, self.coin) = 0, self.np_random.uniform(-1, 1, (2, 2))
        return self.see(), {}

    def step(self, action):
        self.time, self.place = self.time + 1, (self.place + 0.1 * action).clip(-1.2, 1.2)
        is_found = math.dist(self.place, self.coin) < 0.15
        return self.see(), float(is_found), is_found, self.time == 50, {}

    def see(self):
        return np.float32([*self.coin - self.place, *self.place])[self.order]


def test_exploring_does_not_lead_away_from_a_reward_and_a_lost_skill_is_warned_of(caplog):
    result = tiltyard.train(env=Coin, seed=1, max_steps=20_000, quiet=True)
    assert tiltyard.evaluate(result.folder, env=Coin, episodes=32, quiet=True).mean_reward > 0.9
    again = {"initialize_from": "ppo", "seed": 1, "max_steps": 2_000, "quiet": True}
    tiltyard.train(env=Coin, run_id="same", **again)
    assert "in its first episodes" not in caplog.text
    tiltyard.train(env=lambda: Coin((2, 3, 0, 1)), run_id="swapped", **again)
    assert caplog.text.count("in its first episodes, where the old run scored") == 1


def test_a_saved_configuration_whose_method_is_changed_gets_warnings(log):
    first = tiltyard.train(with_method("off_policy"), **BALL | {"max_steps": 100})
    path = first.folder / "configuration.yaml"
    load_settings(path)
    assert "uses" not in log.text
    path.write_text(path.read_text().replace("off_policy", "on_policy"))
    load_settings(path)
    assert "only off_policy uses steps_per_update" in log.text
    assert "will learn nothing in 100 steps" in log.text


def test_a_resume_with_no_steps_left_says_how_to_go_on(capsys):
    tiltyard.train(**BALL | {"max_steps": 100})
    tiltyard.train(resume=True, time_limit="1h")
    text = " ".join(capsys.readouterr().out.split())
    assert "100 steps or the time limit, whichever comes first" in text
    assert "has had its 100 steps" in text


@pytest.mark.parametrize(("reward", "is_change"), [(90, False), (60, True)])
def test_a_small_shift_in_a_refined_policys_score_is_no_change_of_game(
    tmp_path, log, reward, is_change
):
    config = with_method("on_policy", objective={"episodes": 8})
    run(paying(lambda step: 100), tmp_path, config, max_steps=600)
    run(paying(lambda step: reward), tmp_path, config, max_steps=1200, resume=True)
    assert ("as if the game had changed" in log.text) == is_change


@pytest.mark.parametrize(
    ("game", "given", "steps"),
    [
        ("Pendulum-v1", "auto", 1),
        ("CartPole-v1", "auto", 3),
        ("MountainCar-v0", "auto", 3),
        ("Pendulum-v1", 5, 5),
    ],
)
def test_off_policy_returns_are_longer_where_episodes_end_or_rewards_are_rare(
    monkeypatch, game, given, steps
):
    lengths, sample = set(), NStepReplay.sample
    monkeypatch.setattr(
        NStepReplay, "sample", lambda self, count: lengths.add(self.length) or sample(self, count)
    )
    config = with_method("off_policy")
    config["default_settings"]["hyperparameters"]["return_steps"] = given
    tiltyard.train(config, env=f"gym:{game}", max_steps=300, seed=1, quiet=True)
    assert lengths == {steps}
