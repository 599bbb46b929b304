"""`auto` tries memory when it stalls, and keeps it only if it pays."""

import numpy as np
import onnx
import pytest

import tiltyard
from tests.training.experts import Point, aim
from tests.training.synthetic import prepare, run
from tiltyard.learners.auto import choices
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.specs import BehaviorSpec, SensorSpec
from tiltyard.training import budget
from tiltyard.training.trainer import Trainer


class Recall(Point):
    """The target to name is the one that was shown a step earlier."""

    def start(self, who, parameters):
        self._shown, self._targets = self._draw(), np.zeros((self.agents, 1), "f4")

    def step(self, actions):
        result = super().step(actions)
        self._targets, self._shown = self._shown, self._draw()
        return result

    def observe(self):
        return (self._shown,)


class Luck(Point):
    def observe(self):
        return (self._draw(),)


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setitem(budget._PATIENCE, False, 3000)


def config(**network):
    behavior = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}
    return {"behaviors": {"Aim": behavior | {"network_settings": network}}}


def remembers(model):
    return "recurrent_in" in [each.name for each in onnx.load(model).graph.input]


def test_memory_is_added_where_it_is_needed_and_the_run_resumes_and_starts_others(tmp_path):
    result = prepare(aim(0, Recall), tmp_path, config(), max_steps=16_000).run().behaviors["Aim"]
    assert remembers(result.model)
    assert result.mean_reward > 0.65  # of 0.75, since the first step has nothing to recall
    resumed = run(aim(1, Recall), tmp_path, config(), max_steps=18_000, resume=True)
    assert resumed.trainers["Aim"].stats.mean_reward > 0.65
    wider = config(hidden_units=96)
    again = run(aim(1, Recall), tmp_path, wider, max_steps=600, initialize_from="ppo", run_id="b")
    assert again.trainers["Aim"].stats.mean_reward > 0.6
    tiltyard.export(tmp_path / "ppo", tmp_path / "again.onnx")
    assert remembers(tmp_path / "again.onnx")


def test_memory_is_tried_sooner_where_rewards_follow_from_the_past(tmp_path, monkeypatch, log):
    monkeypatch.setitem(budget._PATIENCE, False, 20_000)  # half of which is past half the budget
    result = prepare(aim(0, Recall), tmp_path, config(), max_steps=16_000).run().behaviors["Aim"]
    assert result.mean_reward > 0.65
    assert "missing_memory" not in log.text
    run(aim(0, Luck), tmp_path, config(), max_steps=16_000, run_id="luck")
    assert log.text.count("tries memory") == 1


def test_a_run_too_short_to_try_memory_is_told_that_it_needs_one(tmp_path, monkeypatch):
    monkeypatch.setitem(budget._PATIENCE, False, 100_000)
    run(aim(0, Recall), tmp_path, config(), max_steps=12_000)
    assert tiltyard.diagnose(tmp_path / "ppo")[0].kind == "missing_memory"


def test_memory_null_turns_that_off(tmp_path):
    loop = prepare(aim(0, Recall), tmp_path, config(memory=None), max_steps=16_000)
    result = loop.run().behaviors["Aim"]
    assert not remembers(result.model)
    assert result.mean_reward < 0.2


def test_memory_that_gains_nothing_is_dropped_for_good(tmp_path, log):
    result = prepare(aim(0, Luck), tmp_path, config(), max_steps=12_000).run().behaviors["Aim"]
    assert not remembers(result.model)
    run(aim(1, Luck), tmp_path, config(), max_steps=30_000, resume=True)
    assert log.text.count("tries memory") == log.text.count("goes on without it") == 1


def test_a_run_resumes_in_mid_trial(tmp_path):
    loop = prepare(game := aim(0, Luck), tmp_path, config(), max_steps=12_000)
    send = game.send

    def stop_in_the_trial(actions):
        if loop.trainers and loop.trainers["Aim"].actor.body.memory:
            raise KeyboardInterrupt
        send(actions)

    game.send = stop_in_the_trial
    loop.run()
    latest = read_checkpoint(tmp_path / "ppo" / "Aim" / "checkpoint.pt")
    assert latest.settings.network_settings.has_min_gru
    result = prepare(aim(1, Luck), tmp_path, config(), max_steps=12_000, resume=True).run()
    assert not remembers(result.behaviors["Aim"].model)


@pytest.fixture
def slow(monkeypatch):
    """A config under which `auto` takes any game for a slow one."""
    monkeypatch.setattr(choices, "SLOW_GAME", 1e12)
    monkeypatch.setattr("tiltyard.training.setup.time_update", lambda *_, **__: 1.0)
    monkeypatch.setitem(budget._PATIENCE, True, 100)
    return {"behaviors": {"Aim": {"trainer_type": "auto"}}}


def test_a_slow_game_that_needs_memory_goes_on_policy_and_resumes_so(tmp_path, slow, log):
    result = prepare(aim(0, Recall), tmp_path, slow, max_steps=16_000).run().behaviors["Aim"]
    assert "It learns off-policy" in log.text
    assert remembers(result.model)
    assert result.mean_reward > 0.6
    saved = tmp_path / "ppo" / "configuration.yaml"
    resumed = run(aim(1, Recall), tmp_path, saved, max_steps=17_000, resume=True)
    assert resumed.trainers["Aim"].stats.mean_reward > 0.6
    assert "afresh" not in log.text


def test_a_slow_game_that_does_not_goes_back_to_off_policy(tmp_path, slow, log):
    run(aim(0, Luck), tmp_path, slow, max_steps=4_000)
    assert log.text.count("tries memory") == log.text.count("goes on without it") == 1
    resumed = run(aim(1, Luck), tmp_path, slow, max_steps=4_200, resume=True).trainers["Aim"]
    assert resumed.settings.hyperparameters.off_policy
    assert "afresh" not in log.text


def test_off_policy_settings_that_were_given_are_never_replaced(tmp_path, slow, log):
    slow["behaviors"]["Aim"]["hyperparameters"] = {"batch_size": 64}
    run(aim(0, Luck), tmp_path, slow, max_steps=4_000)
    assert "tries memory" not in log.text


def test_memory_is_not_tried_while_rewards_are_too_rare_to_learn_from(tmp_path, log):
    class Lottery(Luck):
        steps = 0

        def step(self, actions):
            _, *rest = super().step(actions)
            self.steps += self.agents
            return (np.arange(self.agents) == self.steps % 4_000).astype("f4"), *rest

    run(aim(0, Lottery), tmp_path, config(), max_steps=12_000)
    assert "tries memory" not in log.text


def test_memory_is_tried_in_a_game_that_has_only_penalties(tmp_path):
    class Strict(Recall):
        def step(self, actions):
            reward, ended = super().step(actions)
            return reward.clip(max=0), ended

    result = prepare(aim(0, Strict), tmp_path, config(), max_steps=16_000).run().behaviors["Aim"]
    assert remembers(result.model)


def test_an_agent_with_a_camera_waits_longer_before_it_tries_memory(tmp_path, monkeypatch):
    class Filmed(Luck):
        spec = BehaviorSpec((SensorSpec("camera", (1, 5, 5)),), Luck.spec.actions)

        def observe(self):
            return (np.tile(self._draw()[..., None, None], (5, 5)),)

    stalls = []

    def note(trainer, _):
        stalls.append(trainer.step - trainer.budget.plateau.gained_at)
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "set_memory", note)
    for game in Luck, Filmed:
        run(aim(0, game), tmp_path / game.__name__, config(), max_steps=40_000)
    assert 1500 <= stalls[0] < 6000 <= stalls[1]


def test_a_mastered_game_gets_no_memory(tmp_path, log):
    run(aim(0, Point), tmp_path, config(), max_steps=30_000)
    assert "tries memory" not in log.text
