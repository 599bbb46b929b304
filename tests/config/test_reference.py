import json
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from tiltyard.config.files.reader import read_file
from tiltyard.config.loading import load_settings

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def schema():
    schema = json.loads((ROOT / "docs/config.schema.json").read_text(encoding="utf-8"))
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_the_generated_files_are_up_to_date():
    for name, text in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        is_current = (ROOT / "docs" / name).read_text(encoding="utf-8") == text()
        assert is_current, f"docs/{name} is stale: run `python docs/generate.py`"


def test_the_schema_accepts_the_examples_and_their_dumps(schema):
    paths = list(ROOT.glob("examples/*.yaml"))
    assert paths
    for path in paths:
        schema.validate(read_file(path)[0])
        schema.validate(load_settings(path).to_dict())


def test_the_schema_accepts_real_files_as_either_version_of_yaml(schema, shared):
    real = shared / "real-files"
    paths = [*real.glob("configs/unity/*/*"), real / "results/ppo/configuration.yaml"]
    assert len(paths) == 17
    for path in paths:
        schema.validate(read_file(path)[0])
        schema.validate(YAML(typ="safe").load(path))


def test_of_users_files_the_schema_faults_those_with_ignored_keys(schema, shared, caplog):
    for path in shared.glob("real-files/configs/users/*"):
        caplog.clear()
        load_settings(path)
        assert schema.is_valid(read_file(path)[0]) == ("is not a key" not in caplog.text), path


def behavior(**block):
    return {"behaviors": {"A": block}}


def parameter(kind, **values):
    return {"environment_parameters": {"a": {"sampler_type": kind, "sampler_parameters": values}}}


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (behavior(max_steps="5e5"), behavior(max_steps="many")),
        (behavior(max_steps=5e5), behavior(max_step=5)),
        (behavior(time_horizon=1), behavior(time_horizon=0)),
        (behavior(threaded="yes"), behavior(threaded="maybe")),
        (behavior(trainer_type="PPO"), behavior(trainer_type="dqn")),
        (behavior(self_play=None), behavior(self_play=3)),
        (
            behavior(trainer_type="sac", hyperparameters={"tau": 1}),
            behavior(trainer_type="ppo", hyperparameters={"tau": 1}),
        ),
        (behavior(hyperparameters={"tau": 1}), behavior(hyperparameters={"tau": 1, "beta": 1})),
        (
            behavior(network_settings={"hidden_units": [8, 4]}),
            behavior(network_settings={"hidden_units": ["x"]}),
        ),
        (parameter("gaussian", mean=1), parameter("uniform", mean=1)),
        ({"environment_parameters": {"a": 1}}, {"environment_parameters": {"a": [1]}}),
        ({"torch_settings": {"device": "cuda:1"}}, {"torch_settings": {"device": "gpu"}}),
        (
            {"checkpoint_settings": {"time_limit": "8h"}},
            {"checkpoint_settings": {"time_limit": "soon"}},
        ),
        (
            {"search": {"parameters": {"a": [1, 2], "b": {"low": 1, "high": 2}}}},
            {"search": {"parameters": {"b": {"lo": 1}}}},
        ),
    ],
)
def test_the_schema_tells_right_from_wrong(schema, right, wrong):
    schema.validate(right)
    assert not schema.is_valid(wrong)
