"""Starting `mlagents-learn` from Python."""

import runpy
import sys

import pytest

from mlagents.trainers import learn
from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError

CONFIG = "behaviors: {3DBall: {max_steps: 30, network_settings: {hidden_units: 4}}}"
WORDS = ["config.yaml", "--env", "game:ball", "--run-id", "a"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("module", ["learn", "run_experiment"])
def test_the_module_trains_and_a_failure_exits(tmp_path, monkeypatch, module):
    monkeypatch.setattr(sys, "argv", [module, *WORDS])
    runpy.run_module(f"mlagents.trainers.{module}", run_name="__main__")
    assert (tmp_path / "results/a/3DBall.onnx").is_file()
    with pytest.raises(SystemExit, match="1"):  # the run exists
        runpy.run_module(f"mlagents.trainers.{module}", run_name="__main__")


def test_options_can_be_made_from_a_mapping():
    options = learn.parse_command_line(WORDS)
    assert learn.RunOptions.from_dict(options.as_dict()) == options


def test_a_scripts_changes_to_the_options_are_used_and_checked():
    options = learn.parse_command_line([*WORDS, "--max-steps", "40"])
    assert options.behaviors["3DBall"].max_steps == 40
    options.behaviors["3DBall"].max_steps = 20
    options.checkpoint_settings.run_id = "b"
    learn.run_training(7, options, 1)
    used = load_settings("results/b/configuration.yaml")
    assert (used.behaviors["3DBall"].max_steps, used.env_settings.seed) == (20, 7)
    options.behaviors["3DBall"].max_steps = "many"
    with pytest.raises(ConfigError, match="max_steps must be a number"):
        learn.run_cli(options)


def test_replacing_a_part_of_unitys_trainer_is_refused(monkeypatch):
    monkeypatch.setitem(vars(learn), "create_environment_factory", print)
    with pytest.raises(ConfigError, match="replaces create_environment_factory"):
        learn.run_cli(learn.parse_command_line(WORDS))
