import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.errors import GameError
from tiltyard.specs import SensorSpec


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def floats(*shape):
    return spaces.Box(0, 1, shape, np.float64)


def planes(image):
    return [image[..., channel] for channel in range(image.shape[-1])]


@pytest.mark.parametrize(
    ("space", "declared", "stack", "dtype", "expected"),
    [
        (pixels(21, 16, 3), 1, 1, "uint8", planes),
        (pixels(8, 8, 12), 1, 1, "uint8", planes),
        (pixels(3, 21, 16), 1, 1, "uint8", list),
        (pixels(12, 8, 8), 1, 1, "uint8", list),
        (pixels(21, 16), 1, 1, "uint8", lambda image: [image]),
        (pixels(4, 84, 84), 4, 4, "uint8", list),
        (pixels(4, 9, 7, 3), 1, 4, "uint8", lambda x: np.concatenate([planes(f) for f in x])),
        (pixels(2, 3, 9, 7), 2, 2, "uint8", np.concatenate),
        (pixels(4, 128), 4, 4, "float32", np.ravel),
        (floats(9, 7, 3), 1, 1, "float32", planes),
        (floats(4, 29, 27), 4, 4, "float32", list),
        (floats(4, 5, 3), 4, 4, "float32", np.ravel),
        (floats(7, 3, 3), 1, 1, "float32", np.ravel),
        (floats(9, 7), 1, 1, "float32", np.ravel),
        (floats(), 1, 1, "float32", np.ravel),
        (spaces.Box(0, 2, (3, 3), np.uint8), 1, 1, "float32", np.ravel),
        (spaces.MultiBinary((2, 3)), 1, 1, "float32", np.ravel),
        (spaces.Discrete(4, start=-1), 1, 1, "float32", lambda x: np.eye(4)[x + 1]),
        (
            spaces.MultiDiscrete([2, 3], start=[0, 5]),
            1,
            1,
            "float32",
            lambda x: [*np.eye(2)[x[0]], *np.eye(3)[x[1] - 5]],
        ),
    ],
)
def test_each_kind_of_leaf(space, declared, stack, dtype, expected):
    space.seed(0)
    samples = [space.sample() for _ in range(3)]
    wanted = np.array([expected(sample) for sample in samples], dtype)
    codec = ObservationCodec(space, declared)
    assert codec.sensors == (SensorSpec("observation", wanted.shape[1:], dtype, stack=stack),)
    np.testing.assert_array_equal(codec.encode(samples)[0], wanted, strict=True)


def test_nested_keys_become_names():
    arm = spaces.Dict(joints=floats(2), tools=spaces.Tuple([spaces.Discrete(2), floats(1)]))
    space = spaces.Dict(arm=arm)
    samples = [{"arm": {"tools": (n, [n / 2]), "joints": [n, 1]}} for n in range(2)]
    codec = ObservationCodec(space)
    assert [sensor.name for sensor in codec.sensors] == ["arm/joints", "arm/tools/0", "arm/tools/1"]
    batch = concatenate(space, samples, create_empty_array(space, 2))
    for columns in codec.encode(samples), codec.encode_batch(batch):
        assert [c.tolist() for c in columns] == [[[0, 1], [1, 1]], [[1, 0], [0, 1]], [[0], [0.5]]]


@pytest.mark.parametrize(
    ("space", "observation"),
    [(floats(3), [1, 2]), (spaces.Discrete(3), -1), (spaces.Dict(a=floats(1)), {"b": [0]})],
)
def test_an_observation_outside_its_space(space, observation):
    with pytest.raises(GameError, match="does not fit"):
        ObservationCodec(space).encode([observation])


def test_an_unsupported_space_is_named():
    with pytest.raises(GameError, match="at 'path' is a Sequence"):
        ObservationCodec(spaces.Dict(path=spaces.Sequence(floats(1))))


def test_text_is_left_out_unless_there_is_nothing_else(caplog):
    codec = ObservationCodec(spaces.Dict(mission=spaces.Text(5), heading=floats(1)))
    assert [each.tolist() for each in codec.encode([{"mission": "go", "heading": [1]}])] == [[[1]]]
    assert "does not observe 'mission'" in caplog.text
    with pytest.raises(GameError, match="only text, at 'mission'"):
        ObservationCodec(spaces.Dict(mission=spaces.Text(5)))


def test_each_agent_may_shape_its_observation_in_its_own_way():
    assert ObservationCodec(floats(1)).encode([1, [2], np.ones((1, 1))])[0].tolist() == [
        [1],
        [2],
        [1],
    ]
    assert ObservationCodec(spaces.Discrete(2)).encode([1, [0]])[0].tolist() == [[0, 1], [1, 0]]
