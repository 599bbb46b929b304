import numpy as np

from tiltyard.specs import ActionSpec

SPEC = ActionSpec(2, (3, 2), ((0.0, 10.0), (4.0, 4.0)))
MASK = np.array([[False, True, True, True, False]])


def test_values_go_to_the_bounds_and_back():
    values = SPEC.to_bounds(np.float32([[-0.5, 1], [3, 0]]))
    assert values.tolist() == [[2.5, 4], [10, 4]]
    assert SPEC.from_bounds(values).tolist() == [[-0.5, 0], [1, 0]]


def test_idle_and_random_actions_are_allowed():
    assert [each.tolist() for each in SPEC.idle(MASK)] == [[[5, 4]], [[1, 0]]]
    continuous, discrete = SPEC.sample(MASK.repeat(100, axis=0), np.random.default_rng(0))
    assert np.unique(discrete, axis=0).tolist() == [[1, 0], [2, 0]]
    assert np.unique(continuous // 5, axis=0).tolist() == [[0, 0], [1, 0]]
