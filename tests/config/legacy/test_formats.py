import json
from pathlib import Path

import pytest

from tiltyard.config.legacy.formats import todays_keys
from tiltyard.config.loading import load_settings, read_raw_config
from tiltyard.config.sections.parameters import MultiRangeUniform, Uniform
from tiltyard.errors import ConfigError

CURRICULUM = """\
Ball:
  measure: progress
  thresholds: [0.1,
               0.5]
  parameters:
    wall: [1, 2, 3]
"""


def today(**block):
    return load_settings({"behaviors": {"A": {"trainer_type": "ppo"} | block}}).behavior("A")


def test_every_real_old_file_loads_with_one_line(shared, caplog):
    configs = shared / "real-files/configs"
    paths = [*configs.glob("legacy/**/*.*"), configs / "grimagents/3DBall.yaml"]
    assert len(paths) == 7
    for path in paths:
        caplog.clear()
        load_settings(path)
        (message,) = caplog.messages
        assert message.startswith(f"{path}:")
        assert "upgrade-config" in message


def test_a_grimagents_file_is_sent_to_its_own_command(shared):
    for name in ("3DBall", "Template"):
        with pytest.raises(ConfigError, match="Give it to `grimagents`"):
            load_settings(shared / f"real-files/configs/grimagents/{name}_grimagents.json")


def test_unitys_flat_files_mean_what_they_did(shared):
    legacy = shared / "real-files/configs/legacy"
    ppo = load_settings(legacy / "trainer_config.yaml")
    assert ppo.behavior("3DBall") == today(
        hyperparameters={"batch_size": 64, "buffer_size": 12000, "lambd": 0.99, "beta": 0.001},
        network_settings={"normalize": True},
        summary_freq=12000,
        time_horizon=1000,
    )
    assert ppo.behavior("Unlisted") == today(summary_freq=10000)
    gail = load_settings(legacy / "gail_config.yaml")
    assert list(gail.behavior("PushBlock").reward_signals.enabled()) == ["gail"]
    assert gail.behavior("Hallway").network_settings.memory.memory_size == 256
    sac = load_settings(legacy / "sac_trainer_config.yaml")
    assert sac.behavior("CrawlerStatic").hyperparameters.steps_per_update == 2


def test_a_block_replaces_whole_sections_of_default(load):
    settings = load("""
        default:
          use_recurrent: true
          memory_size: 16
          self_play: {window: 3}
          reward_signals: {extrinsic: {strength: 2}, curiosity: {encoding_size: 8}}
        A:
          use_recurrent: false
          learning_rate_schedule: constant
          self_play: {save_steps: 10, play_against_current_self_ratio: 0.1}
          reward_signals: {extrinsic: {gamma: 0.5}}
        B: A
        C:
    """)
    assert settings.behavior("A") == today(
        hyperparameters={"learning_rate_schedule": "constant"},
        self_play={"save_steps": 10, "play_against_latest_model_ratio": 0.1},
        reward_signals={"extrinsic": {"gamma": 0.5}},
    )
    assert settings.behavior("A").hyperparameters.beta_schedule == "constant"
    assert settings.behavior("B") == settings.behavior("A")
    assert settings.behavior("C") == settings.default_settings
    assert load(settings.to_yaml()) == settings


@pytest.mark.parametrize(
    ("default", "own", "expected"),
    [
        ("gamma: 0.9, use_curiosity: no, curiosity_strength: 3", "", {"extrinsic": {"gamma": 0.9}}),
        (
            "gamma: 0.9, curiosity_strength: 3",
            "use_curiosity: true, curiosity_enc_size: 8",
            {
                "extrinsic": {"gamma": 0.9},
                "curiosity": {"gamma": 0.9, "strength": 3, "network_settings": {"hidden_units": 8}},
            },
        ),
        ("", "use_curiosity: true", {"extrinsic": {}, "curiosity": {"strength": 0.01}}),
        ("reward_signals: {extrinsic: {gamma: 0.5}}", "gamma: 0.9", {"extrinsic": {"gamma": 0.9}}),
        ("gamma: 0.9, use_curiosity: true", "reward_signals: {extrinsic: }", {"extrinsic": {}}),
    ],
)
def test_keys_from_before_reward_signals_are_moved(load, default, own, expected):
    settings = load(f"default: {{{default}}}\nA: {{{own}}}")
    assert settings.behavior("A") == today(reward_signals=expected)


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("train_interval: 6, num_update: 2", (3, 3)),
        ("train_interval: 6, reward_signals: {reward_signal_num_update: 3, extrinsic: }", (6, 2)),
        ("train_interval: 6, steps_per_update: 10", (10, 10)),
    ],
)
def test_sac_keeps_its_rate_of_updates_beside_a_ppo_default(load, caplog, own, expected):
    settings = load(f"default: {{beta: 0.1, batch_size: 8}}\nA: {{trainer: sac, {own}}}")
    sac = settings.behavior("A").hyperparameters
    assert (sac.steps_per_update, sac.reward_signal_steps_per_update) == expected
    assert (sac.batch_size, sac.buffer_size) == (8, 50000)
    assert len(caplog.messages) == 1


def test_pretraining_is_cloning_and_without_default_other_names_are_errors(load):
    settings = load("A: {pretraining: {demo_path: d, steps: 5}}")
    assert settings.behavior("A") == today(behavioral_cloning={"demo_path": "d", "steps": 5})
    with pytest.raises(ConfigError, match="no settings for the behavior 'B'"):
        settings.behavior("B")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("default:\n  beta: 1\n  batch_size: 0\nA:\nB:", "c.yaml:3: batch_size must be greater"),
        ("A:\n  beta: 1\n  hidden_units: x", "c.yaml:3: hidden_units must be a number"),
        ("default:\n  memory_size: 3\nA:\n  use_recurrent: on", "c.yaml:2: memory_size (3) must"),
        ("default:\n  beta: 1\nA:\n  use_recurrent: maybe", "c.yaml:4: use_recurrent must be true"),
        ("A:\n  trainer: sac\n  num_update: 0", "c.yaml:3: num_update must be a finite number"),
        ("A:\n  beta: 1\n  trainer: offline_bc", "c.yaml:3: trainer offline_bc no longer exists"),
        ("A:\n  beta: 1\n  trainer: pop", "c.yaml:3: trainer_type must be"),
        ("A:\n  beta: 1\nB: C\nC: B", "must be a section"),
        (CURRICULUM.replace("0.5", "5"), "c.yaml:4: threshold (5.0) is a share"),
        (CURRICULUM.replace(", 3", ""), "c.yaml:6: wall has 2 values, but 2 thresholds make 3"),
        ("behaviors:\nparameter_randomization:\n  a: {mean: 1}", "c.yaml:3: a is not a sampler"),
        ("a:\n  sampler-type: uniform\n  min_value: 2", "c.yaml:3: min_value (2.0) is above"),
    ],
)
def test_errors_name_the_users_own_line_once(refusal, text, expected):
    message = refusal(text)
    assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("batch_sise: 8", "Did you mean 'batch_size'?"),
        ("tau: 0.1", "ppo has no tau"),
        ("time_horizon: 1.024", "counts as 1"),
        ("gamma: 0.1\n  reward_signals: {extrinsic: {gamma: 0.2}}", "gamma is ignored"),
    ],
)
def test_ignored_flat_keys_get_a_warning(load, caplog, line, expected):
    load(f"default: {{beta: 1}}\nA:\n  {line}")
    _, message = caplog.messages
    assert message.startswith("c.yaml:3: ")
    assert expected in message


def test_sections_of_0_17_become_parameters_and_a_sampler_wins(load, caplog):
    settings = load("""
        behaviors: {Ball: }
        curriculum:
          Ball:
            measure: reward
            thresholds: [7]
            parameters: {wall: [1, 2], mass: [3, 4]}
        parameter_randomization:
          resampling-interval: 5000
          mass: {sampler-type: uniform, min_value: 2, max_value: 3}
          size: {sampler-type: multirange_uniform, intervals: [[1, 2]]}
          drag: {sampler_type: uniform, sampler_parameters: {max_value: 5}}
    """)
    parameters = settings.environment_parameters
    assert [parameters[name].curriculum[0].value for name in ("mass", "size", "drag")] == [
        Uniform(min_value=2, max_value=3),
        MultiRangeUniform(intervals=[[1, 2]]),
        Uniform(max_value=5),
    ]
    first, last = parameters["wall"].curriculum
    assert [(each.name, each.value.value) for each in (first, last)] == [
        ("Lesson0", 1),
        ("Lesson1", 2),
    ]
    criteria = first.completion_criteria
    assert (criteria.behavior, criteria.measure, criteria.threshold) == ("Ball", "reward", 7)
    assert (criteria.min_lesson_length, criteria.signal_smoothing) == (1, False)
    assert caplog.messages[2:] == ["c.yaml:6: mass is ignored here, as c.yaml:9 sets it too."]


def test_a_curriculum_may_be_yaml_a_behaviors_json_or_a_folder(load):
    block = {"measure": "progress", "thresholds": [0.1, 0.5], "parameters": {"wall": [1, 2, 3]}}
    Path("lessons").mkdir()
    Path("lessons/Ball.json").write_text(json.dumps(block), encoding="utf-16")
    Path("lessons/Ball.json.meta").write_text("guid: 1")
    Path("all.yaml").write_text(CURRICULUM)
    text = "behaviors: {Ball: }\nenvironment_parameters: {wall: 9, other: 1}"
    first, *others = (
        load(text, curriculum=path) for path in ("all.yaml", "lessons/Ball.json", Path("lessons"))
    )
    assert others == [first, first]
    assert [len(each.curriculum) for each in first.environment_parameters.values()] == [3, 1]
    assert first.where("environment_parameters", "wall", "curriculum", 1) == "all.yaml:6"
    assert first.where("environment_parameters", "other") == "c.yaml:2"


def test_errors_in_the_other_files_name_those(refusal):
    Path("l.yaml").write_text(CURRICULUM.replace("progress", "progres"))
    Path("s.yaml").write_text("a:\n  sampler-type: gaussian\n  mean: x")
    Path("empty").mkdir()
    assert refusal("behaviors:", curriculum="l.yaml").startswith("l.yaml:2: measure must be")
    assert refusal("behaviors:", sampler="s.yaml").startswith("s.yaml:3: mean must be")
    assert refusal("behaviors:", curriculum="s.yaml").startswith("s.yaml:1: a is not an old curr")
    assert refusal("behaviors:", curriculum="empty").startswith("empty holds no curricula")
    Path("l.yaml").write_text(CURRICULUM.replace("measure", "mesure"))
    assert "it has no measure" in refusal("behaviors:", curriculum="l.yaml")
    Path("s.yaml").write_text("")
    assert refusal("behaviors:", sampler="s.yaml").startswith("s.yaml sets no parameters")


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("batch_size", "hyperparameters.batch_size", 32),
        ("hidden_units", "network_settings.hidden_units", 32),
        ("memory_size", "network_settings.memory.memory_size", 32),
        ("time_horizon", "time_horizon", 32),
        ("gamma", "reward_signals.extrinsic.gamma", 0.5),
        ("curiosity_strength", "reward_signals.curiosity.strength", 0.5),
        ("reward_signals.curiosity.gamma", "reward_signals.curiosity.gamma", 0.5),
    ],
)
def test_a_flat_name_reaches_its_setting_in_a_draft(name, path, value):
    draft = read_raw_config({"default": {"use_curiosity": True, "curiosity_enc_size": 8}, "A": {}})
    found = draft.changed({("behaviors", "A", *todays_keys(name)): value}).resolve().behavior("A")
    for key in path.split("."):
        found = getattr(found, key)
    assert found == value


def test_unknown_names_are_split_on_dots():
    assert todays_keys("no.such_key") == ("no", "such_key")
    assert todays_keys("buffer_size_multiple") == ("hyperparameters", "buffer_size_multiple")


@pytest.mark.parametrize("spelling", ["Infinity", ".inf", "inf", "+.Inf"])
@pytest.mark.parametrize("form", ["default: {{trainer: ppo, {}}}", "default_settings: {{{}}}"])
def test_infinite_max_steps_are_no_limit(tmp_path, form, spelling):
    (file := tmp_path / "config.yaml").write_text(form.format(f"max_steps: {spelling}"))
    assert load_settings(file).default_settings.max_steps == 10**15
