import pytest

import tiltyard
from tests.networks.shapes import CAMERA, CONTINUOUS, ENTITIES, VECTOR
from tiltyard.config.loading import load_settings
from tiltyard.config.minimal import minimal_config
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.errors import ConfigError
from tiltyard.learners.auto.choices import choose_settings, keep_choices, with_first_memory
from tiltyard.learners.auto.rules import GameFacts
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

AUTO, SLOW = {"trainer_type": "auto"}, {"steps_per_second": 1000}


def choose(given=(), sensors=(VECTOR,), actions=CONTINUOUS, update=0.0025, **facts):
    settings = BehaviorSettings.model_validate(AUTO | dict(given))
    spec = BehaviorSpec(sensors, actions)
    return choose_settings(settings, spec, GameFacts(**facts), lambda _: update)


@pytest.mark.parametrize(
    ("arguments", "method", "reason"),
    [
        ({"steps_per_second": 50_000}, "on_policy", "fast: 50,000 steps a second"),
        (SLOW, "off_policy", "slow: 1,000 steps a second"),
        (SLOW | {"has_groups": True}, "on_policy", "groups"),
        (SLOW | {"teams": 2}, "on_policy", "opponents"),
        (SLOW | {"sensors": (CAMERA,)}, "on_policy", "images"),
        (SLOW | {"sensors": (ENTITIES,)}, "on_policy", "entities"),
        (SLOW | {"actions": ActionSpec(0, (361,))}, "on_policy", "many discrete choices"),
        (SLOW | {"given": {"network_settings": {"memory": {}}}}, "on_policy", "memory"),
        (SLOW | {"given": {"hyperparameters": {"lambd": 0.9}}}, "on_policy", "lambd is set"),
        ({"given": {"hyperparameters": {"method": "off_policy"}}}, "off_policy", "its settings"),
    ],
)
def test_the_method_and_its_reason(arguments, method, reason):
    settings, reasons = choose(**arguments)
    assert settings.hyperparameters.method == method
    assert reason in reasons[0]


@pytest.mark.parametrize(
    ("agents", "size"), [(0, 256), (140, 256), (1000, 1024), (1024, 2048), (50_000, 8192)]
)
def test_the_batch_grows_with_the_agents(agents, size):
    assert choose(agents=agents).settings.hyperparameters.batch_size == size


@pytest.mark.parametrize(("speed", "steps"), [(100, 1), (500, 2), (1000, 3), (1900, 4)])
def test_a_slow_game_gets_the_updates_that_fit_in_its_own_time(speed, steps):
    assert choose(steps_per_second=speed).settings.hyperparameters.steps_per_update == steps


@pytest.mark.parametrize(
    ("method", "actions", "steps"), [("off_policy", 6, 2), ("off_policy", 2, 4), ("auto", 6, 4)]
)
def test_asking_for_off_policy_gives_a_larger_game_more_updates(method, actions, steps):
    given = {"hyperparameters": {"method": method}}
    settings, _ = choose(given=given, actions=ActionSpec(actions), steps_per_second=1_900)
    assert settings.hyperparameters.steps_per_update == steps


@pytest.mark.parametrize(
    ("arguments", "width"),
    [
        ({}, 64),
        (SLOW, 128),
        ({"sensors": (SensorSpec("rays", (65,)),)}, 128),
        ({"sensors": (ENTITIES,)}, 128),
        ({"actions": ActionSpec(2, (2,))}, 128),
        ({"actions": ActionSpec(12)}, 192),
        ({"actions": ActionSpec(17)}, 256),
    ],
)
def test_the_network_is_as_wide_as_the_game_needs(arguments, width):
    assert choose(**arguments).settings.network_settings.hidden_units == width


RAYS, CHOICES = SensorSpec("rays", (65,)), ActionSpec(0, (5,))


@pytest.mark.parametrize(
    ("given", "sensors", "actions", "facts", "remembers"),
    [
        ({}, (RAYS,), CHOICES, {}, True),
        ({}, (RAYS,), CHOICES, SLOW, True),
        ({}, (VECTOR,), CHOICES, {}, False),
        ({}, (RAYS,), CONTINUOUS, {}, False),
        ({}, (RAYS, CAMERA), CHOICES, {}, False),
        ({}, (RAYS,), CHOICES, {"teams": 2}, False),
        ({}, (RAYS,), CHOICES, {"has_groups": True}, False),
        ({"hyperparameters": {"tau": 0.1}}, (RAYS,), CHOICES, {}, False),
        ({"hyperparameters": {"batch_size": 16}}, (RAYS,), CHOICES, {}, False),
    ],
)
def test_choices_from_many_values_start_with_memory(given, sensors, actions, facts, remembers):
    settings = BehaviorSettings.model_validate(AUTO | given)
    chosen = with_first_memory(settings, BehaviorSpec(sensors, actions), GameFacts(**facts))
    assert chosen.network_settings.has_optional_memory == remembers


@pytest.mark.parametrize("resumes", [False, True])
def test_many_actions_get_batch_norm_unless_the_stored_critics_have_none(resumes):
    body = {"actions": ActionSpec(6)} | SLOW
    assert not choose(actions=ActionSpec(5), **SLOW).settings.hyperparameters.batch_norm
    stored = choose(**body).settings.model_dump()
    assert stored["hyperparameters"].pop("batch_norm")  # which release 0.1.0 did not write
    earlier = BehaviorSettings.model_validate(stored)
    kept = keep_choices(BehaviorSettings(**AUTO), earlier, resumes=resumes)
    assert not choose(kept.model_dump(), **body).settings.hyperparameters.batch_norm


def test_groups_get_credit_and_teams_get_self_play_unless_that_is_turned_off():
    settings = choose(has_groups=True, teams=2).settings
    assert settings.hyperparameters.uses_groups
    assert settings.self_play
    off = {"self_play": None, "hyperparameters": {"group_credit": False}}
    for settings in choose(off, has_groups=True, teams=2).settings, choose().settings:
        assert not settings.hyperparameters.uses_groups
        assert settings.self_play is None


def test_given_values_are_obeyed_even_if_they_are_another_trainers_defaults():
    given = {
        "max_steps": 500_000,
        "time_horizon": 64,
        "network_settings": {"normalize": False, "layer_norm": False, "hidden_units": [9, 7]},
        "reward_signals": {"extrinsic": {"gamma": 0.99}},
    }
    stored = load_settings({"default_settings": AUTO | given, "behaviors": {"A": None}}).to_dict()
    settings = choose(load_settings(stored).behavior("A").model_dump()).settings
    network = settings.network_settings
    assert (network.normalize, network.layer_norm, network.layer_sizes) == (False, False, (9, 7))
    assert (settings.max_steps, settings.time_horizon) == (500_000, 64)
    assert not settings.is_open("reward_signals", "extrinsic", "gamma")


def test_open_settings_are_stored_as_auto_and_are_open_when_read_again():
    stored = tiltyard.check()
    block = stored["default_settings"]
    assert block["trainer_type"] == block["max_steps"] == "auto"
    assert block["reward_signals"]["extrinsic"]["gamma"] == "auto"
    assert tiltyard.check(stored) == stored
    assert choose(block).settings.network_settings.normalize


def test_stored_choices_are_repeated_whatever_the_game_now_shows():
    first = choose(**SLOW).settings
    assert choose(first.model_dump(), teams=2, update=9).settings.model_dump() == first.model_dump()


def test_auto_and_other_trainers_inherit_only_what_the_defaults_really_give():
    mixed = {"default_settings": {"time_horizon": 7}, "behaviors": {"A": AUTO}}
    for config in mixed, tiltyard.check(mixed):
        settings = load_settings(config).behavior("A")
        assert (settings.time_horizon, settings.is_open("max_steps")) == (7, True)
    mixed = {"default_settings": AUTO, "behaviors": {"A": {"trainer_type": "ppo"}}}
    for config in mixed, tiltyard.check(mixed):
        assert load_settings(config).behavior("A") == BehaviorSettings()


def test_a_minimal_config_keeps_what_would_otherwise_be_chosen():
    config = {"behaviors": {"A": AUTO | {"network_settings": {"normalize": False}}}}
    assert minimal_config(load_settings(config)) == config


def test_a_new_run_keeps_only_the_choices_that_its_first_weights_depend_on():
    earlier = choose({"max_steps": 99, "network_settings": {"hidden_units": 5}}, **SLOW).settings
    new, resumed = (
        keep_choices(BehaviorSettings(**AUTO), earlier, resumes=x) for x in (False, True)
    )
    for each in new, resumed:
        assert (each.hyperparameters.method, each.network_settings.hidden_units) == (
            "off_policy",
            5,
        )
        assert each.is_open("max_steps")
    assert new.is_open("hyperparameters", "steps_per_update")
    assert resumed.hyperparameters.steps_per_update == 3


@pytest.mark.parametrize(
    ("flags", "copies"),
    [
        ({"env": "gym:CartPole-v1"}, 16),
        ({"env": "gym:CartPole-v1", "num_envs": 1}, 1),
        ({"env": "Build/Game"}, 1),
        ({"env": "gym:CartPole-v1", "config": {"default_settings": {}}}, 1),
    ],
)
def test_only_a_game_in_python_is_copied_unasked(flags, copies):
    assert tiltyard.check(**flags)["env_settings"]["num_envs"] == copies


def test_what_cannot_work_is_refused():
    remembering = {"hyperparameters": {"method": "off_policy"}, "network_settings": {"memory": {}}}
    with pytest.raises(ConfigError, match="memory is not available with method: off_policy"):
        tiltyard.check({"default_settings": AUTO | remembering})
    with pytest.raises(ConfigError, match="max_steps"):
        tiltyard.check({"default_settings": {"max_steps": "auto"}})
