import copy
import functools
import operator

import pytest

from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError


def behavior(line):
    """A config with `line` as its third."""
    return f"behaviors:\n  Ball:\n    {line}\n    trainer_type: ppo\n"


def parameter(value):
    return f"behaviors: {{Ball: }}\nenvironment_parameters:\n  mass: {value}\n"


def lessons(criteria):
    first = f"{{name: a, value: 1, completion_criteria: {criteria}}}"
    return parameter(f"{{curriculum: [{first}, {{name: b, value: 2}}]}}")


def sampler(kind, values):
    return parameter(f"{{sampler_type: {kind}, sampler_parameters: {values}}}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (behavior("max_step: 5"), "Did you mean 'max_steps'?"),
        (behavior("batch_size: 5"), "It belongs in ppo hyperparameters"),
        (behavior("hiden_units: 5"), "'hidden_units', which belongs in network_settings"),
        (behavior("hyperparameters: {tau: 1}"), "It belongs in sac hyperparameters"),
        (behavior("hyperparameters: {batch_size: 0}"), "greater than or equal to 1, not 0"),
        (behavior("hyperparameters: {beta: '0,5'}"), "Use a point for decimals"),
        (behavior("hyperparameters: {beta: .nan}"), "finite number"),
        (behavior("hyperparameters: 5"), "hyperparameters must be a section"),
        (behavior("max_steps:"), "max_steps has no value"),
        (behavior("threaded: maybe"), "must be true or false"),
        (behavior("network_settings: {vis_encode_type: resnt}"), "Did you mean 'resnet'?"),
        (behavior("network_settings: {memory: {memory_size: 5}}"), "must be even"),
        (behavior("network_settings: {memory: {sequence_length: 2000}}"), "batch_size (1024)"),
        (behavior("network_settings: {hidden_units: [8], num_layers: 2}"), "Remove num_layers"),
        (behavior("network_settings: {hidden_units: [8, x]}"), "item 2 of hidden_units"),
        (behavior("reward_signals: {gail: {}}"), "demo_path is required in gail"),
        (behavior("reward_signals: {curiousity: {}}"), "Did you mean 'curiosity'?"),
        (behavior("even_checkpoints: true\n    keep_checkpoints: 0"), "keep_checkpoints to 1"),
        ("behaviors:\n  A:\n    hyperparameters: {beta: 1}", "need a trainer_type"),
        ("behaviors:\n\nBall: {trainer_type: ppo}", "indent it one level under"),
        (behavior("reward_signals: {extrinsic: off}"), "leaves no reward"),
        (behavior("trainer: ppo"), "old name: use trainer_type"),
        ("#\nenv_settings:\n  num_envs: 2", "only one Editor"),
        ("#\ntorch_settings:\n  device: gpu", "must be cpu, cuda"),
        (parameter("heavy"), "mass must be a number"),
        (parameter("{curriculum: []}"), "has no lessons"),
        (parameter("{sampler_type: uniform}"), "sampler_parameters is required"),
        (sampler("uniform", "{min_value: 2}"), "above max_value"),
        (sampler("gausian", "{}"), "Did you mean 'gaussian'?"),
        (sampler("multirangeuniform", "{intervals: [[2, 1]]}"), "runs backward"),
        (sampler("multirangeuniform", "{intervals: [1, 2]}"), "[low, high] pairs"),
        (lessons("null"), "has no completion_criteria"),
        (lessons("{behavior: Ball, measure: progress, threshold: 2}"), "from 0 to 1"),
    ],
)
def test_one_mistake_gives_one_error_with_its_line(refusal, text, expected):
    message = refusal(text)
    assert message.startswith("c.yaml:3: ")
    assert expected in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (behavior("network_settings: {normalise: true}"), "Did you mean 'normalize'?"),
        (behavior("network_settings: {memory_size: 8}"), "belongs in network_settings.memory"),
        (behavior("network_settings: {memory: {memory_siz: 8}}"), "'memory_size'?"),
        (behavior("network_settings: {use_recurrent: true}"), "use network_settings.memory"),
        (behavior("self_play: {play_against_current_self_ratio: 1}"), "old name: use play_"),
        (behavior("self_play: {windw: 3}"), "'window'?"),
        (behavior("behavioral_cloning: {demo_path: d, step: 3}"), "'steps'?"),
        ("#\ntorch_settings:\n  devise: cpu", "'device'?"),
        (lessons("{behavior: Ball, treshold: 1}"), "'threshold'?"),
        (sampler("uniform", "{}, seed: 3"), "sampler_parameters"),
        (lessons("{behavior: ball}"), "Did you mean 'Ball'?"),
        (
            parameter("{curriculum: [{name: a, value: 1, completion_criteria: {behavior: B}}]}"),
            "last lesson",
        ),
        (behavior("framework: pytorch"), "no longer has any effect"),
        (behavior("reward_signals: {rnd: {encoding_size: 8}}"), "deprecated"),
        (behavior("reward_signals: {rnd: }"), "turns it on"),
        (behavior("reward_signals: {extrinsic: {gamma: 99}}"), "from 0 to 1"),
        (behavior("self_play: {play_against_latest_model_ratio: 2}"), "from 0 to 1"),
        (behavior("hyperparameters: {batch_size: 20000}"), "exceeds buffer_size (10240)"),
        (behavior("time_horizon: 1.024"), "counts as 1"),
        (behavior("time_horizon: 064"), "octal for 52"),
        ("#\nbehaviors:\n  Ball?team=0:", "Leave out the team"),
    ],
)
def test_what_ml_agents_lets_pass_is_one_warning_with_its_line(load, caplog, text, expected):
    load(text)
    (message,) = caplog.messages
    assert message.startswith("c.yaml:3: ")
    assert expected in message


def test_all_errors_come_together_in_order_and_inherited_ones_once(refusal):
    message = refusal("""
        env_settings:
          num_areas: 0
        default_settings:
          max_steps: many
          time_horizn: 5
        behaviors:
          A:
          B:
            summary_freq: -1
        debg: true
    """)
    heading, *errors = message.splitlines()
    assert heading == "The settings have 5 problems:"
    assert [int(error.split(":")[1]) for error in errors] == [2, 4, 5, 9, 10]


def test_errors_without_a_file_name_the_flag_or_the_keys():
    with pytest.raises(ConfigError, match=r"^--num-areas: "):
        load_settings(num_areas=0)
    with pytest.raises(ConfigError, match=r"^behaviors\.A\.max_steps: "):
        load_settings({"behaviors": {"A": {"max_steps": "x"}}})


BLOCK = {
    "trainer_type": "sac",
    "hyperparameters": {"batch_size": 64},
    "network_settings": {"hidden_units": [8], "memory": {}},
    "reward_signals": {"gail": {"demo_path": "d", "encoding_size": 8}},
    "self_play": {"window": 2},
}
RANGES = {"sampler_type": "multirangeuniform", "sampler_parameters": {"intervals": [[0, 1]]}}
LESSON = {"name": "a", "value": RANGES, "completion_criteria": {"behavior": "A", "threshold": 1}}
WHOLE = {
    "default_settings": BLOCK,
    "behaviors": {"A": copy.deepcopy(BLOCK)},
    "environment_parameters": {"a": {"curriculum": [LESSON]}, "b": copy.deepcopy(RANGES)},
    "checkpoint_settings": {"resume": True, "initialize_from": "a"},
    "env_settings": {"env_args": ["a"]},
}


def paths(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield (key,)
        if isinstance(data[key], dict | list):
            yield from ((key, *rest) for rest in paths(data[key]))


@pytest.mark.parametrize(
    "junk", [None, "None", "'", -1, 1e999, True, [], [[]], {}, {"x": 1}, [{"x": 1}]], ids=repr
)
def test_any_value_in_any_place_is_refused_or_survives_a_dump(junk):
    for *parents, key in paths(WHOLE):
        config = copy.deepcopy(WHOLE)
        functools.reduce(operator.getitem, parents, config)[key] = junk
        try:
            loaded = load_settings(config, deterministic=True, buffer_device="cpu", seed=1)
        except ConfigError:
            continue
        assert load_settings(loaded.to_dict()) == loaded, (*parents, key)
