import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tiltyard.config.loading import load_settings
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import SACHyperparameters
from tiltyard.errors import ConfigError


def test_defaults_match_a_real_configuration_key_for_key(shared):
    path = shared / "real-files/results/ppo/configuration.yaml"
    ours = load_settings({"behaviors": {"Jayden": {}}}, base_port=5005)
    expected = path.read_text(encoding="utf-8").replace("time_scale: 20", "time_scale: 20.0")
    assert ours.to_yaml() == expected
    assert load_settings(path) == ours


def test_real_configs_load_and_their_dumps_load_again_in_silence(shared, load, caplog):
    configs = shared / "real-files/configs"
    paths = [*configs.glob("unity/*/*"), *configs.glob("users/*")]
    assert len(paths) == 22
    for path in paths:
        settings = load_settings(path)
        caplog.clear()
        assert load(settings.to_yaml()) == settings
        assert load_settings(json.loads(json.dumps(settings.to_dict()))) == settings
        assert not caplog.messages


def test_our_own_keys_are_dumped_only_when_set(load):
    ours = ("base_port", "listen", "image_layout", "activation", "buffer_device")
    plain = load("behaviors: {A: {trainer_type: sac}}")
    assert not [key for key in ours if key in plain.to_yaml()]
    tuned = load(
        "behaviors: {A: {trainer_type: sac, network_settings: {activation: relu}}}",
        base_port=6000,
        listen="::1",
        image_layout="hwc",
        buffer_device="disk",
    )
    assert all(key in tuned.to_yaml() for key in ours)
    assert load(tuned.to_yaml()) == tuned


def test_a_dump_keeps_a_return_to_a_built_in_default(load):
    settings = load("""
        default_settings: {network_settings: {activation: relu}}
        behaviors: {A: {network_settings: {activation: swish}}}
    """)
    assert load(settings.to_yaml()).behavior("A").network_settings.activation == "swish"


def test_text_that_looks_like_something_else_survives_a_dump(load):
    words = ["no", "010", "1e5", "1.50", "~", "é", "C:\\new", "a: b", "2024-01-01", "="]
    settings = load_settings(env=Path("game"), env_args=words)
    assert list(load(settings.to_yaml()).env_settings.env_args) == words
    assert YAML().load(settings.to_yaml())["env_settings"]["env_path"] == "game"


def test_typed_flags_beat_the_file_even_at_their_defaults(load):
    text = "env_settings: {seed: 3, num_areas: 2}\ndebug: true"
    settings = load(text, seed=-1, num_areas=None, torch_device="CUDA:1")
    assert (settings.env_settings.seed, settings.env_settings.num_areas) == (-1, 2)
    assert (settings.torch_settings.device, settings.debug) == ("cuda:1", True)


def test_behavior_flags_reach_behaviors_that_only_defaults_cover(load):
    text = "default_settings: {trainer_type: sac}\nbehaviors: {A: , B: {trainer_type: ppo}}"
    settings = load(text, deterministic=True, buffer_device="cuda:1")
    assert all(settings.behavior(name).network_settings.deterministic for name in "ABC")
    assert {settings.behavior(name).hyperparameters.buffer_device for name in "AC"} == {"cuda:1"}
    assert load_settings(deterministic=True).behavior("A").network_settings.deterministic


@pytest.mark.parametrize(
    ("in_file", "flags", "expected"),
    [
        ({"resume": True, "initialize_from": "a"}, {}, (True, None)),
        ({"initialize_from": "a"}, {"resume": True}, (True, None)),
        ({"resume": True}, {"initialize_from": "a"}, (False, "a")),
        ({}, {"resume": True, "initialize_from": "a"}, (True, None)),
        ({}, {"load": True}, (True, None)),
        ({"load_model": True}, {}, (True, None)),
    ],
)
def test_how_a_run_starts(in_file, flags, expected, caplog):
    start = load_settings({"checkpoint_settings": in_file}, **flags).checkpoint_settings
    assert (start.resume, start.initialize_from) == expected
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("run_id", ["..", "a/../..", "/a", "C:a", "..\\a", "\\\\a\\b", ".", ""])
def test_a_run_id_stays_inside_the_results_folder(run_id):
    with pytest.raises(ConfigError, match=r"^--run-id: .* inside the results folder"):
        load_settings(run_id=run_id)


def test_a_run_id_may_have_folders_and_dots():
    assert load_settings(run_id="ball/v1..2").checkpoint_settings.run_id == "ball/v1..2"


@pytest.mark.parametrize(
    ("name", "advice"),
    [("num_env", "'num_envs'"), ("device", "'torch_device'")],
)
def test_unknown_flags(name, advice):
    with pytest.raises(ConfigError, match=advice):
        load_settings(**{name: 1})


def test_a_mapping_is_left_unchanged():
    config = {"behaviors": {"A": {"framework": "pytorch"}}}
    load_settings(config, seed=1)
    assert config == {"behaviors": {"A": {"framework": "pytorch"}}}


def test_an_unlisted_behavior_is_an_error_that_lists_both_sets(load):
    settings = load("behaviors:\n  Goalie:\n  Walkr:")
    with pytest.raises(ConfigError) as error:
        settings.behavior("Walker", announced=["Goalie", "Walker"])
    assert str(error.value).splitlines()[:3] == [
        "c.yaml:3: there are no settings for the behavior 'Walker'. "
        "Did you mean 'Walker' where it says 'Walkr'?",
        "  The game announces: Goalie, Walker",
        "  The config lists: Goalie, Walkr",
    ]
    assert load_settings().behavior("Walker") == BehaviorSettings()


def test_where_finds_lines_inherited_lines_and_flags(load):
    settings = load("default_settings:\n  max_steps: 5\nbehaviors:\n  A:\n    threaded: on", seed=1)
    assert settings.where("behaviors", "A", "threaded") == "c.yaml:5"
    assert settings.where("behaviors", "A", "max_steps") == "c.yaml:2"
    assert settings.where("behaviors", "A", "self_play", "window") == "c.yaml:4"
    assert settings.where("behaviors", "Unlisted", "threaded") == "c.yaml:1"
    assert settings.where("env_settings", "seed") == "--seed"
    assert settings.where("debug") == "c.yaml"


def merged(defaults, behavior):
    return load_settings({"default_settings": defaults, "behaviors": {"A": behavior}}).behavior("A")


def test_reward_signals_join_the_defaults_but_replace_the_built_in_one():
    curious = {"reward_signals": {"curiosity": {}}}
    assert list(merged({}, curious).reward_signals.enabled()) == ["extrinsic", "curiosity"]
    assert list(merged(None, curious).reward_signals.enabled()) == ["curiosity"]


@pytest.mark.parametrize("off", [False, "None"])
def test_a_behavior_turns_off_an_inherited_signal_for_good(off):
    config = {
        "default_settings": {},
        "behaviors": {"A": {"reward_signals": {"extrinsic": off, "rnd": {}}}},
    }
    settings = load_settings(config)
    behavior = settings.behavior("A")
    assert list(behavior.reward_signals.enabled()) == ["rnd"]
    assert load_settings(settings.to_dict()) == settings
    assert BehaviorSettings.model_validate(behavior.model_dump()) == behavior


def test_defaults_with_no_signals_leave_the_choice_to_each_behavior():
    assert list(merged({"reward_signals": {}}, {}).reward_signals.enabled()) == ["extrinsic"]
    behavior = merged({"reward_signals": {}}, {"reward_signals": {"rnd": {}}})
    assert list(behavior.reward_signals.enabled()) == ["rnd"]


def test_a_lesson_with_a_blank_name_takes_its_parameters(load):
    settings = load("environment_parameters: {mass: {curriculum: [{name: , value: 1}]}}")
    assert settings.environment_parameters["mass"].curriculum[0].name == "mass"


def test_derived_values_stay_as_the_defaults_resolved_them():
    behavior = merged(
        {"self_play": {"save_steps": 10}},
        {"hyperparameters": {"learning_rate_schedule": "constant"}, "self_play": {"save_steps": 1}},
    )
    assert behavior.hyperparameters.beta_schedule == "linear"
    assert behavior.self_play.team_change == 50


def test_another_trainer_inherits_only_what_was_written_and_applies():
    defaults = {"trainer_type": "ppo", "hyperparameters": {"learning_rate": 0.1, "beta": 0.3}}
    sac = merged(defaults, {"trainer_type": "SAC"})
    assert sac.hyperparameters == SACHyperparameters(learning_rate=0.1)
    assert merged(defaults, {"trainer_type": "poca"}).hyperparameters.beta == 0.3


def test_null_turns_optional_blocks_off_and_leaves_others_inherited():
    behavior = merged(
        {"self_play": {}, "network_settings": {"num_layers": 5}},
        {"self_play": None, "network_settings": None},
    )
    assert (behavior.self_play, behavior.network_settings.num_layers) == (None, 5)


def test_a_list_of_widths_overrides_an_inherited_depth():
    behavior = merged({}, {"network_settings": {"hidden_units": [8, 4, 2]}})
    assert behavior.network_settings.layer_sizes == (8, 4, 2)
