import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from tests.envs.playing import continuous
from tiltyard.envs.environment import Actions
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.specs import ActionSpec


def test_each_agent_gets_exactly_its_own_nested_action():
    space = spaces.Dict(
        a=spaces.Tuple([spaces.Box(0, 9, (1, 2)), spaces.Discrete(3, start=-1)]),
        b=spaces.Dict(
            c=spaces.MultiBinary(2),
            d=spaces.Box(-5, 5, (), np.float64),
            e=spaces.MultiDiscrete([4, 5], np.int32, start=[10, 20]),
        ),
    )
    codec = ActionCodec(space)
    assert codec.spec == ActionSpec(3, (3, 2, 2, 4, 5), ((0, 9), (0, 9), (-5, 5)))
    actions = Actions(
        np.float32([[1, 2, 3], [4, 5, -4]]), np.int64([[0, 1, 0, 3, 4], [2, 0, 1, 1, 2]])
    )
    expected = [
        {"a": ([[1, 2]], -1), "b": {"c": [1, 0], "d": 3, "e": [13, 24]}},
        {"a": ([[4, 5]], 1), "b": {"c": [0, 1], "d": -4, "e": [11, 22]}},
    ]
    separate = codec.decode(actions)
    np.testing.assert_equal(separate, expected)
    assert all(action in space for action in separate)
    assert [value.dtype for value in separate[0]["b"].values()] == [np.int8, np.float64, np.int32]
    batch = codec.decode_batch(actions)
    np.testing.assert_equal(list(iterate(batch_space(space, 2), batch)), expected)


@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [(spaces.Box(0, 0.1, (1,), np.float64), 0.1, 0.1), (spaces.Box(0, 5, (1,), np.int64), 2.7, 3)],
)
def test_other_box_dtypes_stay_in_their_space(space, value, expected):
    (action,) = ActionCodec(space).decode(continuous([[value]]))
    assert action.tolist() == [expected]
    assert action in space


def test_unbounded_dimensions_get_a_range_and_a_warning(caplog):
    space = spaces.Box(np.float32([-3, -np.inf, 0, -np.inf]), np.float32([3, np.inf, np.inf, -4]))
    assert ActionCodec(space).spec.bounds == ((-3, 3), (-1, 1), (0, 2), (-6, -4))
    (warning,) = caplog.messages
    assert "unbounded in 3" in warning
