import pytest

import tiltyard
from tests.training.synthetic import small
from tiltyard.runs.checkpoints import read_checkpoint


def train(folder, callback):
    config = {"default_settings": small(max_steps=400, summary_freq=100)}
    return tiltyard.train(
        config, env="gym:CartPole-v1", results_dir=str(folder), callback=callback, quiet=True
    )


def saved_step(folder):
    return read_checkpoint(folder / "ppo/CartPole-v1/checkpoint.pt").step


def test_it_gets_each_summary(tmp_path):
    summaries = []
    assert train(tmp_path, summaries.append).finished
    steps = [(each.behavior, each.step) for each in summaries]
    assert steps == [("CartPole-v1", step) for step in (100, 200, 300, 400)]
    values = summaries[0].values
    assert values["Environment/Cumulative Reward"] == pytest.approx(
        values["Environment/Episode Length"] + 1
    )


def test_false_stops_the_run_and_saves_it(tmp_path):
    result = train(tmp_path, lambda summary: summary.step < 200)
    assert (result.finished, saved_step(tmp_path)) == (False, 200)
    assert result.behaviors["CartPole-v1"].model.is_file()


def test_its_error_arrives_after_the_save(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, lambda summary: 1 / (300 - summary.step))
    assert saved_step(tmp_path) == 300


def test_it_must_be_a_function(tmp_path):
    with pytest.raises(tiltyard.ConfigError, match="callback must be a function"):
        train(tmp_path, [print])
