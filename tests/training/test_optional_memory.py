"""`auto` starts a game of many values with a memory, and ships it only where it helps."""

import numpy as np
import pytest

import tiltyard
from tests.training.experts import Point, aim
from tests.training.synthetic import prepare, run
from tests.training.test_coach import Recall, config, remembers
from tiltyard.specs import BehaviorSpec, SensorSpec


def with_rays(game, rays=70):
    class WithRays(game):
        spec = BehaviorSpec((*game.spec.sensors, SensorSpec("rays", (rays,))), game.spec.actions)

        def observe(self):
            return *super().observe(), np.zeros((self.agents, rays), "f4")

    return aim(0, WithRays)


@pytest.fixture(scope="module")
def unneeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unneeded")
    return folder, prepare(with_rays(Point), folder, config(), max_steps=6_000).run()


def test_a_memory_that_is_needed_is_there_from_the_start_and_ships(tmp_path, log):
    result = prepare(with_rays(Recall), tmp_path, config(), max_steps=8_000).run().behaviors["Aim"]
    assert "It has a memory" in log.text
    assert "tries memory" not in log.text
    assert remembers(result.model)
    assert result.mean_reward > 0.65  # of 0.75


def test_one_that_is_not_needed_is_in_no_model_that_ships(unneeded, tmp_path):
    folder, result = unneeded
    tiltyard.export(folder / "ppo", tmp_path / "again.onnx")
    models = result.behaviors["Aim"].model, folder / "ppo/Aim.onnx", tmp_path / "again.onnx"
    assert not any(map(remembers, models))
    assert result.behaviors["Aim"].mean_reward > 0.95


def test_a_few_straight_wins_do_not_show_that_it_is_not_needed(tmp_path):
    brief = config()
    brief["behaviors"]["Aim"]["objective"] = {"episodes": 16}
    result = prepare(with_rays(Point), tmp_path, brief, max_steps=6_000).run().behaviors["Aim"]
    assert result.mean_reward > 0.95
    assert remembers(result.model)


def test_its_run_starts_others_with_other_sensors(unneeded):
    options = {"max_steps": 600, "initialize_from": "ppo", "run_id": "wider"}
    wider = run(with_rays(Point, 80), unneeded[0], config(), **options)
    assert wider.trainers["Aim"].stats.mean_reward > 0.9


def test_a_resume_can_still_learn_to_remember(tmp_path, log):
    run(with_rays(Point), tmp_path, config(), max_steps=3_000)
    assert "its model has none" in log.text
    loop = prepare(with_rays(Recall), tmp_path, config(), max_steps=30_000, resume=True)
    result = loop.run().behaviors["Aim"]
    assert remembers(result.model)
    assert result.mean_reward > 0.6
    assert "afresh" not in log.text


def test_memory_null_is_obeyed(tmp_path):
    loop = run(with_rays(Recall), tmp_path, config(memory=None), max_steps=600)
    assert loop.trainers["Aim"].actor.body.memory is None
