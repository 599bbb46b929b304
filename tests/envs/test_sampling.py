import numpy as np
import pytest

from tiltyard.config.sections.parameters import Constant, Gaussian, MultiRangeUniform, Uniform
from tiltyard.envs.sampling import ParameterDraws


def draw(sampler, count=20_000, seed=0):
    draws = ParameterDraws(seed)
    draws.update({"x": sampler})
    return draws.draw(count)["x"]


@pytest.mark.parametrize(
    ("sampler", "mean", "deviation"),
    [
        (Constant(value=3), 3, 0),
        (Uniform(min_value=2, max_value=8), 5, 3**0.5),
        (Gaussian(mean=-1, st_dev=2), -1, 2),
        (MultiRangeUniform(intervals=[[1, 1], [3, 3]]), 2, 1),
    ],
)
def test_moments(sampler, mean, deviation):
    values = draw(sampler)
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.05)


def test_intervals_are_as_likely_as_they_are_wide():
    shares = np.histogram(draw(MultiRangeUniform(intervals=[[0, 1], [5, 8]])), [0, 1, 5, 8])[0]
    assert shares / 20_000 == pytest.approx([0.25, 0, 0.75], abs=0.01)


def test_a_samplers_own_seed_overrides_the_runs():
    assert draw(Uniform(seed=7), 1, seed=1) == draw(Uniform(seed=7), 1, seed=2)
    assert draw(Uniform(), 1, seed=1) != draw(Uniform(), 1, seed=2)


def test_a_stream_survives_being_set_again_beside_another():
    draws = ParameterDraws(0)
    draws.update({"x": Uniform()})
    draws.draw(1)
    draws.update({"y": Uniform(), "x": Uniform()})
    second = draws.draw(1)
    assert second["x"] == draw(Uniform(), 2)[1]
    assert second["y"] not in draw(Uniform(), 2)
