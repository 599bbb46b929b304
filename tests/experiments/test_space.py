import pytest

from tiltyard.config.loading import read_raw_config
from tiltyard.errors import ConfigError
from tiltyard.experiments.space import Space

BATCH, RATE = "hyperparameters.batch_size", "hyperparameters.learning_rate"
MULTIPLE = "hyperparameters.buffer_size_multiple"
MEMORY = "network_settings.memory"


def space(parameters, method="random", config=(), flags=(), **search):
    behaviors = {"A": None, "B.1": {"trainer_type": "sac", "network_settings": {"memory": {}}}}
    search |= {"method": method, "parameters": parameters}
    return Space(
        read_raw_config({"behaviors": behaviors, "search": search} | dict(config), **dict(flags))
    )


def test_a_grid_runs_in_key_order_with_the_last_fastest():
    grid = space({BATCH: [64, 128], RATE: ["1e-4", 0.1, 0.2]}, "grid")
    points = [tuple(grid.grid_point(index).values()) for index in range(grid.grid_size)]
    assert points == [(64, 1e-4), (64, 0.1), (64, 0.2), (128, 1e-4), (128, 0.1), (128, 0.2)]


def test_a_range_becomes_points_of_the_settings_own_type():
    ranges = {
        BATCH: {"low": 64, "high": 512, "log": True, "points": 4},
        RATE: {"low": 0, "high": 1, "points": 3},
    }
    axes = space(ranges, "grid").axes
    assert (axes[BATCH].choices, axes[RATE].choices) == ((64, 128, 256, 512), (0, 0.5, 1))


@pytest.mark.parametrize(
    ("path", "search", "horizons"),
    [
        ("time_horizon", {}, [7, 7]),
        ("behaviors.*.time_horizon", {"behavior": "A"}, [7, 7]),
        ("time_horizon", {"behavior": "A"}, [7, 64]),
        ("behaviors.B.1.time_horizon", {}, [64, 7]),
    ],
)
def test_a_path_reaches_one_behavior_or_all(path, search, horizons):
    settings = space({path: [7]}, **search).settings({path: 7})
    assert [each.time_horizon for each in settings.behaviors.values()] == horizons


def test_paths_outside_behaviors():
    lesson = {"name": "Only", "value": 1}
    config = {"environment_parameters": {"mass": 1, "a.b": {"curriculum": [lesson]}}}
    point = {
        "engine_settings.time_scale": 5,
        "environment_parameters.mass": 2.5,
        "environment_parameters.a.b.curriculum.0.value": 3,
    }
    settings = space({path: {"low": 1, "high": 5} for path in point}, config=config).settings(point)
    assert settings.engine_settings.time_scale == 5
    assert [p.curriculum[0].value.value for p in settings.environment_parameters.values()] == [
        2.5,
        3,
    ]


def test_drawn_values_are_made_valid():
    point = {
        BATCH: 50,
        MULTIPLE: 7,
        f"{MEMORY}.memory_size": 67,
        f"{MEMORY}.sequence_length": 90,
        "reward_signals.curiosity.encoding_size": 3,
    }
    searched = space({path: {"low": 1, "high": 99} for path in point}, behavior="B.1")
    behavior = searched.settings(point).behaviors["B.1"]
    assert behavior.hyperparameters.buffer_size == 350
    assert behavior.network_settings.memory.model_dump() == {
        "sequence_length": 50,
        "memory_size": 64,
    }
    assert behavior.reward_signals.curiosity.network_settings.hidden_units == 4
    assert behavior.reward_signals.extrinsic is not None
    assert list(searched.applied(point).values()) == [50, 7, 64, 50, 4]


def test_settings_that_follow_a_searched_one_do():
    path = "hyperparameters.learning_rate_schedule"
    settings = space({path: ["constant"]}).settings({path: "constant"})
    assert settings.behaviors["A"].hyperparameters.beta_schedule == "constant"


def test_no_feature_is_turned_on_silently(caplog):
    point = {f"{MEMORY}.memory_size": 8, "reward_signals.rnd.strength": 0.1}
    searched = space({path: [value] for path, value in point.items()}, behavior="A")
    assert list(searched.axes) == ["reward_signals.rnd.strength"]
    assert "no memory to tune" in caplog.messages[0]
    assert "turns on rnd" in caplog.messages[1]


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"hyperparameters.batch_sise": [1]}, "Did you mean 'batch_size'"),
        ({"network_settings.hiden_units": [1]}, "Did you mean 'hidden_units'"),
        ({"batch_size": [1]}, "Did you mean 'hyperparameters.batch_size'"),
        ({"time_horizon.x": [1]}, "time_horizon"),
        ({"behaviors.C.time_horizon": [1]}, "names 'C', which the config does not list"),
        ({"behaviors.A": [1]}, "not a setting"),
        ({"environment_parameters.mass": [1]}, "does not list"),
        ({"env_settings.seed": [1]}, "belongs to the search itself"),
        ({"engine_settings.width": [1]}, "also set by --width"),
        ({"hyperparameters.beta": [0.1]}, "'B.1' has no 'beta'"),
        ({BATCH: {"low": 0, "high": 9}}, "cannot be 0"),
        ({BATCH: ["many"]}, "must be a number"),
        ({BATCH: {"low": 1.2, "high": 1.8}}, "holds none"),
        ({RATE: {"low": 2, "high": 1}}, r"low \(2\) is above high"),
        ({RATE: {"low": 0, "high": 1, "log": True}}, "above 0 in a log range"),
        ({RATE: {"low": 0}}, "a range with low and high"),
        ({RATE: []}, "has no values"),
        ({MULTIPLE: [2], "hyperparameters.buffer_size": [9]}, "sets the same thing"),
    ],
)
def test_mistakes_are_refused_before_any_trial(parameters, complaint):
    with pytest.raises(ConfigError, match=complaint):
        space(parameters, flags={"width": 9})


def test_a_mistake_is_given_with_its_line(tmp_path):
    config = tmp_path / "a.yaml"
    search = "search:\n  method: grid\n  parameters:\n    time_horizon: {low: 1, high: 9}"
    config.write_text(f"{search}\ndefault_settings: {{}}")
    with pytest.raises(ConfigError, match=r"a\.yaml:4: time_horizon is a range.*points"):
        Space(read_raw_config(config))


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac", "auto"])
@pytest.mark.parametrize("search", [{}, {"search": {"method": "grid"}}])
def test_each_trainer_type_has_a_default_space(kind, search):
    found = Space(read_raw_config({"default_settings": {"trainer_type": kind}} | search))
    assert {RATE, BATCH, "reward_signals.extrinsic.gamma"} <= found.axes.keys()
    assert found.settings({RATE: 0.002}).behavior("A").hyperparameters.learning_rate == 0.002


def test_behaviors_of_different_types_each_get_their_own_default_space():
    paths = space(None).axes.keys()
    assert {"behaviors.A.hyperparameters.beta", "behaviors.B.1.hyperparameters.tau"} <= paths
    assert "behaviors.B.1.hyperparameters.beta" not in paths
