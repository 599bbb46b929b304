import re
import subprocess
import sys
from argparse import ArgumentParser

import pytest

from tiltyard.cli.flags import add_train_flags, typed_flags
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError

ML_AGENTS_SWITCHES = (
    "--load --resume --deterministic --force --train --inference --debug --torch --tensorflow "
    "--no-graphics --no-graphics-monitor"
)
ML_AGENTS_OPTIONS = (
    "--env --run-id --initialize-from --seed --base-port --num-envs --num-areas --env-args "
    "--max-lifetime-restarts --restarts-rate-limit-n --restarts-rate-limit-period-s --results-dir "
    "--timeout-wait --width --height --quality-level --time-scale --target-frame-rate "
    "--capture-frame-rate --torch-device"
)


@pytest.fixture
def parser():
    parser = ArgumentParser()
    add_train_flags(parser)
    return parser


def test_only_typed_flags_are_passed_on(parser):
    assert typed_flags(parser.parse_args([])) == {}
    args = parser.parse_args(["--seed", "-1", "a.yaml", "--force", "--time-scale=1.5"])
    assert (args.config, typed_flags(args)) == (
        "a.yaml",
        {"seed": -1, "force": True, "time_scale": 1.5},
    )


def test_env_args_take_the_rest_of_the_line(parser):
    args = parser.parse_args(["--env-args", "--seed", "3", "--cpu", "-logFile"])
    assert typed_flags(args) == {"env_args": ["--seed", "3", "--cpu", "-logFile"]}


def test_every_spelling_that_ml_agents_accepts_works(parser):
    options = ML_AGENTS_OPTIONS.split()
    flags = ML_AGENTS_SWITCHES.split() + options
    for flag in flags:
        for typed in (flag[:length] for length in range(3, len(flag) + 1)):
            if typed == flag or sum(each.startswith(typed) for each in [*flags, "--help"]) == 1:
                args = parser.parse_args([typed, "1"] if flag in options else [typed])
                assert list(typed_flags(args)) == [flag[2:].replace("-", "_")], typed


def test_an_ambiguous_prefix_exits_with_2(parser, capsys):
    with pytest.raises(SystemExit) as stop:
        parser.parse_args(["--res"])
    assert stop.value.code == 2
    assert "ambiguous" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "today"),
    [
        ("--load", {"resume": True}),
        ("--cpu", {"torch_device": "cpu"}),
        ("--cpu --torch-device cuda", {"torch_device": "cuda"}),
        ("--slow --width 9", {"time_scale": 1, "width": 9, "height": 720, "target_frame_rate": 60}),
        ("--worker-id 0", {"base_port": 5005}),
        ("--worker-id 2 --base-port 6000", {"base_port": 6002}),
        ("--train", {}),
        ("--torch", {}),
        ("--tensorflow", {}),
        ("--curriculum None", {}),
        ("--docker-target-name volume", {}),
        ("--log-filename run", {}),
    ],
)
def test_an_old_flag_works_and_gets_one_line(parser, caplog, line, today):
    assert load_settings(**typed_flags(parser.parse_args(line.split()))) == load_settings(**today)
    (message,) = caplog.messages
    assert message.startswith(line.split()[0])


def test_old_checkpoint_flags_reach_every_behavior(caplog):
    config = {"default_settings": {}, "behaviors": {"A": {"keep_checkpoints": 9}}}
    settings = load_settings(config, save_freq=100, keep_checkpoints=2, cpu=False)
    for behavior in map(settings.behavior, "AB"):
        assert (behavior.checkpoint_interval, behavior.keep_checkpoints) == (100, 2)
    assert len(caplog.messages) == 2
    assert settings.torch_settings.device is None


@pytest.mark.parametrize("flags", [{"save_freq": 0}, {"worker_id": -1}, {"worker_id": "x"}])
def test_a_bad_value_names_the_old_flag(flags):
    with pytest.raises(ConfigError, match=f"^{spelling(*flags)}"):
        load_settings(**flags)


def test_help_states_the_true_defaults():
    defaults = load_settings()
    for flag in FLAGS.values():
        if flag.kind in (int, float) and len(flag.keys) == 2:
            section, key = flag.keys
            if (default := getattr(getattr(defaults, section), key)) is not None:
                assert re.search(rf"\(default: {default:g}[),]", flag.help)


def test_building_the_parser_imports_nothing_heavy():
    code = (
        "import argparse, sys; from tiltyard.cli.commands import check;"
        "parser = argparse.ArgumentParser(); check.add_arguments(parser); parser.format_help();"
        "print(sorted({'pydantic', 'numpy', 'torch', 'ruamel'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
