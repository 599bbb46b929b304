from typing import get_args

import pytest
import torch

from tiltyard.config.loading import load_settings
from tiltyard.config.problems import TITLES
from tiltyard.config.ranges import Range
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import PluginHyperparameters
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.errors import ConfigError
from tiltyard.networks.body import Body
from tiltyard.specs import SensorSpec


def parts(annotation):
    yield annotation
    for part in (*get_args(annotation), *getattr(annotation, "metadata", ())):
        yield from parts(part)


def test_every_number_declares_a_range():
    ranged = {}
    for section in (*TITLES, PluginHyperparameters):
        for key, field in section.model_fields.items():
            found = list(parts(field.rebuild_annotation()))
            if any(each is int or each is float for each in found):
                ranged[section.__name__, key] = any(
                    isinstance(each, Range) or hasattr(each, "ge") or hasattr(each, "gt")
                    for each in found
                )
    assert ("MultiRangeUniform", "intervals") in ranged
    assert [name for name, has_range in ranged.items() if not has_range] == []


@pytest.mark.parametrize(
    ("trainer", "key", "value"), [("ppo", "lambd", 95), ("ppo", "epsilon", -0.2), ("sac", "tau", 5)]
)
def test_an_unusual_value_is_kept_with_one_warning_at_its_line(load, caplog, trainer, key, value):
    loaded = load(f"""
        default_settings:
          trainer_type: {trainer}
          hyperparameters:
            {key}: {value}
        behaviors: {{A: , B: }}
    """)
    assert getattr(loaded.behavior("A").hyperparameters, key) == value
    assert caplog.messages == [f"c.yaml:4: {key} should be from 0 to 1, not {value}."]


def test_the_ends_of_a_range_are_within_it(load, caplog):
    load("default_settings: {trainer_type: ppo, hyperparameters: {lambd: 1, epsilon: 0}}")
    assert not caplog.messages


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ("hidden_units: 1e6", "would have 1,000,001,000,000 weights"),
        ("hidden_units: [30000, 30000]", "would have 900,030,000 weights"),
        ("num_layers: 1e18", "num_layers must be at most 10,000"),
        ("memory: {memory_size: 1e6}", "Lower memory_size."),
    ],
)
def test_a_network_that_cannot_fit_is_refused_at_its_line(refusal, network, expected):
    message = refusal(f"behaviors:\n  A:\n    network_settings:\n      {network}")
    assert message.startswith("c.yaml:4: ")
    assert expected in message


def test_only_networks_that_are_built_count(load, refusal):
    text = "default_settings: {reward_signals: {%s: {network_settings: {hidden_units: 1e6}}}}"
    load(text % "extrinsic")
    assert "weights" in refusal(text % "curiosity")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"num_envs": 10**9}, "--num-envs: num_envs must be at most 65,535, not 1,000,000,000."),
        ({"num_runs": 10**9}, "--num-runs: num_runs must be at most 10,000"),
        ({"num_envs": 2000, "num_areas": 2000}, "num_envs times num_areas is 4,000,000"),
        ({"width": 2**31}, "--width: width must be from"),
        ({"run_id": "r" * 300}, "--run-id: run_id is too long"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, expected):
    with pytest.raises(ConfigError, match=expected):
        load_settings(env="game:ball", **flags)


def test_a_checkpoint_opens_whatever_its_settings():
    stored = {"network_settings": {"num_layers": 20_000}, "hyperparameters": {"num_epoch": 10**6}}
    assert BehaviorSettings.model_validate(stored).network_settings.num_layers == 20_000


@pytest.mark.parametrize(
    "sensor", [SensorSpec("goal", (2,), is_goal=True), SensorSpec("wide", (10**6,))]
)
def test_a_size_that_the_sensors_make_absurd_is_refused(sensor):
    with torch.device("meta"):
        Body([sensor], NetworkSettings(hidden_units=256))
        with pytest.raises(ConfigError, match="With this game's sensors, one layer would have"):
            Body([sensor], NetworkSettings(hidden_units=1024))
