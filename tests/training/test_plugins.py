"""The example plug-ins, found through their own entry points."""

import json
import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import torch

import tiltyard
from tests.training.experts import Point, aim
from tests.training.synthetic import Synthetic, plain, prepare, run, small
from tiltyard.errors import ConfigError

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugins"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(groups):
        (folder := tmp_path / "site" / "example-1.0.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text("Name: example\nVersion: 1.0\n")
        sections = (
            "\n".join([f"[{group}]", *map("=".join, entries.items())])
            for group, entries in groups.items()
        )
        (folder / "entry_points.txt").write_text("\n".join(sections))
        monkeypatch.syspath_prepend(folder.parent)
        monkeypatch.syspath_prepend(EXAMPLE)

    return install


@pytest.fixture
def examples(install):
    install(tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"])


@pytest.mark.parametrize(("rate", "least", "most"), [(0.02, 0.9, 1), (0, -0.3, 0.3)])
def test_the_example_trainer_learns(examples, tmp_path, rate, least, most):
    pace = {"learning_rate": rate, "batch_size": 64, "entropy_weight": "1e-3"}
    config = {"behaviors": {"Aim": small("A2C", max_steps=5000, hyperparameters=pace)}}
    result = prepare(aim(0, Point), tmp_path, config).run().behaviors["Aim"]
    assert least < result.score <= most
    assert result.model.is_file()


def test_a_plug_in_that_calls_zero_grad_learns_just_the_same(examples, tmp_path, monkeypatch):
    def weights(run_id):
        loop = run(Synthetic(), tmp_path, {"default_settings": small("a2c")}, run_id=run_id)
        return plain(loop.trainers["Test"].actor.state_dict())

    expected, update = weights("plain"), import_module("example_a2c").A2C.update
    monkeypatch.setattr(
        "example_a2c.A2C.update",
        lambda self, *a: self.toolkit.policy.zero_grad() or update(self, *a),
    )
    assert weights("zeroing") == expected


def test_an_update_that_gives_nan_is_the_only_one_undone(examples, tmp_path, monkeypatch):
    seen, update = [], import_module("example_a2c").A2C.update

    def third_fails(self, batch, progress):
        weight = next(self.toolkit.policy.parameters())
        seen.append(weight.tolist())
        metrics = update(self, batch, progress)
        if len(seen) == 3:
            weight.detach().fill_(torch.nan)
        return metrics

    monkeypatch.setattr("example_a2c.A2C.update", third_fails)
    run(Synthetic(), tmp_path, {"default_settings": small("a2c", max_steps=400)})
    assert seen[0] != seen[1] != seen[2] == seen[3] != seen[4]


def test_it_resumes_whole_and_its_name_stays_out_of_the_analytics(examples, tmp_path, caplog):
    config = {"default_settings": small("a2c")}
    before = run(Synthetic(), tmp_path, config).trainers["Test"].checkpoint().parts
    loop = prepare(game := Synthetic(), tmp_path, config, resume=True, seed=2)
    after = loop.setup.build_trainer("Test", game.specs).checkpoint().parts
    assert list(after) == ["actor", "critic_network", "both_optimizer"]
    assert (plain(after), caplog.messages) == (plain(before), [])
    record = (tmp_path / "ppo" / "run_logs" / "analytics.jsonl").read_text()
    assert "a2c" not in re.sub("[0-9a-f]{64}", "", record)  # a hash may hold those digits


def test_a_batch_pairs_each_step_with_what_followed(examples, tmp_path, monkeypatch):
    batches = []
    monkeypatch.setattr(
        "example_a2c.A2C.update", lambda self, b, _: batches.append((self, b)) or {}
    )
    behavior = small("a2c", time_horizon=3, network_settings={"normalize": False})
    run(Synthetic(), tmp_path, {"default_settings": behavior})
    plugin, batch = batches[0]
    assert batch.reward.tolist() == (1.5 * batch.terminated).tolist()
    assert batch.is_last.sum() > batch.terminated.sum() > 0
    inner = torch.nonzero(~batch.is_last)[:, 0]
    assert torch.equal(batch[inner].next_observations[0], batch[inner + 1].observations[0])
    torch.testing.assert_close(plugin.toolkit.evaluate(batch)[0], batch.acted_log_prob)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"hyperparameters": {"entropy_wait": 1}}, "Did you mean 'entropy_weight'"),
        ({"hyperparameters": {"entropy_weight": "much"}}, "must be a number"),
        ({"hyperparameters": {"batch_size": 0}}, "greater than or equal to 1"),
        ({"network_settings": {"memory": {"sequence_length": 2}}}, "memory is not available"),
        ({"reward_signals": {"rnd": {}}}, "rnd is not available"),
    ],
)
def test_its_settings_are_checked(examples, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        tiltyard.check({"behaviors": {"A": small("a2c", **settings)}})


def test_the_example_writer_gets_every_summary(examples, tmp_path):
    run(Synthetic(), tmp_path)
    lines = (tmp_path / "ppo" / "statistics.jsonl").read_text().splitlines()
    summaries = [json.loads(line) for line in lines]
    rewards = [(s["step"], s["values"]["Environment/Cumulative Reward"]) for s in summaries]
    assert rewards == [(100, 1), (200, 1)]


def test_a_broken_plug_in_costs_only_itself(install, tmp_path, caplog):
    writers = {"absent": "no_such_module:Writer", "mute": "builtins:dict"}
    install({"tiltyard.stats_writers": writers, "tiltyard.trainer_types": {"x": "no_such:X"}})
    assert prepare(Synthetic(), tmp_path).run().finished
    assert [message.split("'")[1] for message in caplog.messages] == ["absent", "mute"]
    with pytest.raises(ConfigError, match=r"plug-in for trainer_type x .* cannot be loaded"):
        tiltyard.check({"behaviors": {"A": {"trainer_type": "x"}}})
