from tiltyard.config.sections.parameters import (
    Constant,
    Gaussian,
    MultiRangeUniform,
    Uniform,
    seeded,
)

CONFIG = """
behaviors: {Ball: }
environment_parameters:
  mass: 1e-3
  wind: {sampler_type: gaussian, sampler_parameters: {seed: 5}}
  height:
    curriculum:
      - {name: Low, value: 1, completion_criteria: {behavior: Ball}}
      - name: High
        value: {sampler_type: uniform, sampler_parameters: {max_value: 8}}
"""


def test_short_forms_become_one_lesson_named_after_the_parameter(load):
    parameters = load(CONFIG).environment_parameters
    (mass,), (wind,) = parameters["mass"].curriculum, parameters["wind"].curriculum
    assert (mass.name, mass.value) == ("mass", Constant(value=0.001))
    assert (wind.name, wind.value) == ("wind", Gaussian(mean=1, st_dev=1, seed=5))


def test_criteria_defaults(load):
    low, high = load(CONFIG).environment_parameters["height"].curriculum
    assert low.completion_criteria.model_dump() == {
        "behavior": "Ball",
        "measure": "reward",
        "min_lesson_length": 0,
        "signal_smoothing": True,
        "threshold": 0.0,
        "require_reset": False,
    }
    assert high.value == Uniform(min_value=0, max_value=8)


def test_unseeded_lessons_count_up_from_the_run_seed(load):
    parameters = seeded(load(CONFIG).environment_parameters, 100)
    seeds = [lesson.value.seed for each in parameters.values() for lesson in each.curriculum]
    assert seeds == [100, 5, 101, 102]


def test_console_text():
    assert str(Constant(value=1)) == "Float: value=1.0"
    assert str(Uniform()) == "Uniform sampler: min=0.0, max=1.0"
    assert str(Gaussian(st_dev=2)) == "Gaussian sampler: mean=1.0, stddev=2.0"
    assert str(MultiRangeUniform()) == "MultiRangeUniform sampler: intervals=[(0.0, 1.0)]"
