"""The hand-laid records are read back by the protobuf library, and the PNGs by Pillow."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tiltyard.envs.environment import Steps
from tiltyard.envs.unity.player.team_lists import TeamLists
from tiltyard.envs.unity.player.wire import ActionReader, PlayerMessage, RecordWriter
from tiltyard.envs.unity.protocol.schema import MESSAGES, UnityMessage
from tiltyard.envs.unity.records import RecordDecoder
from tiltyard.envs.unity.scaled_images import original_spec, original_steps
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

VECTOR = SensorSpec("state", (2,))


def make_steps(sensors, ids, ended=0, terminated=None, **fields):
    rng, rows = np.random.default_rng(0), len(ids)
    observations = tuple(rng.integers(1, 256, (rows, *s.shape)).astype(s.dtype) for s in sensors)
    terminated = np.array(terminated or [False] * rows)
    reward = np.arange(rows, dtype=np.float32) - 0.5
    fields = {name: np.array(values) for name, values in fields.items()}
    return Steps(ended, np.array(ids), observations, reward, terminated, **fields)


def records(sensors, steps, branches=()):
    writer = RecordWriter(
        BehaviorSpec(tuple(sensors), ActionSpec(0, branches)),
        masked=steps.action_mask is not None,
        grouped=steps.group_id is not None,
    )
    return MESSAGES["AgentInfoList"].FromString(writer.encode(steps)).value


def planes(pngs):
    signature = b"\x89PNG\r\n\x1a\n"
    pictures = [Image.open(io.BytesIO(signature + png)) for png in pngs.split(signature)[1:]]
    assert {picture.mode for picture in pictures} == {"RGB"}
    return np.concatenate([np.asarray(picture).transpose(2, 0, 1) for picture in pictures])


def test_episode_ends_masks_and_groups():
    steps = make_steps(
        [VECTOR],
        ids=[7, 0, 7],
        ended=2,
        terminated=[True, False, False],
        action_mask=[[True, True, True], [True, True, True], [True, False, True]],
        group_id=[300, 0, 1],
        group_reward=[2.0, 0.0, -1.0],
    )
    sent = records([VECTOR], steps, branches=(3,))
    assert [(r.id, r.reward, r.done, r.max_step_reached) for r in sent] == [
        (7, -0.5, True, False),
        (0, 0.5, True, True),
        (7, 1.5, False, False),
    ]
    assert [(r.group_id, r.group_reward) for r in sent] == [(300, 2), (0, 0), (1, -1)]
    assert sent[2].action_mask == [False, True, False]


@given(st.lists(st.integers(0, 2**31 - 1), min_size=1), st.integers(0, 5000))
def test_any_ids_and_any_vector_length(ids, features):
    sensor = SensorSpec("state", (features,))
    steps = make_steps([sensor], ids)
    sent = records([sensor], steps)
    assert [record.id for record in sent] == ids
    floats = b"".join(record.observations[0].float_data.data for record in sent)
    assert floats == steps.observations[0].tobytes()


@pytest.mark.parametrize("agent_id", [-1, 2**31])
def test_an_id_that_does_not_fit_is_refused(agent_id):
    with pytest.raises(GameError, match="ids from 0"):
        records([VECTOR], make_steps([VECTOR], [agent_id]))


def test_every_kind_of_sensor_keeps_its_place_and_description():
    sensors = [
        SensorSpec("front", (3, 4, 6), "uint8"),
        SensorSpec("goal", (2,), is_goal=True),
        SensorSpec("rear", (3, 6, 4), "uint8"),
        SensorSpec("others", (5, 3)),
        SensorSpec("depth", (2, 3, 4)),
    ]
    steps = make_steps(sensors, [0, 1])
    sent = records(sensors, steps)[1].observations
    assert [
        (o.name, o.shape, o.dimension_properties, o.observation_type, o.compression_type)
        for o in sent
    ] == [
        ("front", [3, 4, 6], [1, 2, 2], 0, 1),
        ("goal", [2], [1], 1, 0),
        ("rear", [3, 6, 4], [1, 2, 2], 0, 1),
        ("others", [5, 3], [4, 1], 0, 0),
        ("depth", [2, 3, 4], [1, 2, 2], 0, 0),
    ]
    for observation, values in zip(sent, steps.observations, strict=True):
        if observation.compression_type:
            np.testing.assert_array_equal(planes(observation.compressed_data), values[1])
        else:
            assert observation.float_data.data == values[1].tobytes()


@pytest.mark.parametrize(
    ("channels", "stack", "shown", "mapping"),
    [
        (1, 1, [0, 0, 0], []),
        (5, 1, [0, 1, 2, 3, 4, -1], []),
        (2, 2, [0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1]),
        (4, 2, [0, 1, -1, 2, 3, -1], [0, 1, -1, 2, 3, -1]),
    ],
)
def test_channels_are_spread_over_rgb_pngs(channels, stack, shown, mapping):
    sensor = SensorSpec("eye", (channels, 4, 6), "uint8", stack=stack)
    steps = make_steps([sensor], [0])
    (sent,) = records([sensor], steps)[0].observations
    image = steps.observations[0][0]
    expected = [image[channel] if channel >= 0 else np.zeros((4, 6)) for channel in shown]
    np.testing.assert_array_equal(planes(sent.compressed_data), expected)
    assert sent.compressed_channel_mapping == mapping
    assert sent.name == ("eye" if stack == 1 else "StackingSensor_size2_eye")


def decode(spec, answers, waiting):
    actions = [
        {"continuous_actions": np.float32(continuous).tobytes(), "discrete_actions": discrete}
        for continuous, discrete in answers
    ]
    entry = {"key": "A?team=0", "value": {"value": actions}}
    wire = UnityMessage(unity_input={"rl_input": {"agent_actions": [entry]}}).SerializeToString()
    (received,) = PlayerMessage.FromString(wire).unity_input.rl_input.agent_actions
    return ActionReader(spec).decode(received.key, received.value.value, waiting)


def test_hybrid_actions_are_rescaled_and_kept_within_bounds():
    spec = ActionSpec(2, (3, 500), bounds=((0, 10), (-2, 2)))
    actions = decode(spec, [([-1, 0.5], [0, 499]), ([0, 7], [2, 0])], waiting=2)
    assert actions.continuous.tolist() == [[0, 1], [5, 2]]
    assert actions.discrete.tolist() == [[0, 499], [2, 0]]
    assert (actions.continuous.dtype, actions.discrete.dtype) == (np.float32, np.int64)


def test_no_actions_means_zeros():
    actions = decode(ActionSpec(1, (3,)), [], waiting=2)
    assert actions.continuous.tolist() == actions.discrete.tolist() == [[0], [0]]


def test_too_few_actions_is_an_error():
    with pytest.raises(GameError, match=r"2 action values .* 3 waiting agents take 2 each"):
        decode(ActionSpec(2), [([0, 1], [])], waiting=3)


@pytest.mark.parametrize(
    ("dtype", "scale", "values", "sent"),
    [("uint8", 255.0, [0, 2, 10], [0, 2, 10]), ("float32", 1 / 3000, [0, 30, 3000], [0, 0.01, 1])],
)
def test_any_trainer_gets_an_image_at_its_scale_and_ours_gets_the_original(
    dtype, scale, values, sent
):
    spec = BehaviorSpec((SensorSpec("board", (1, 1, 3), dtype, scale=scale),), ActionSpec(1))
    image = np.array(values, dtype).reshape(1, 1, 1, 3)
    steps = Steps(0, np.array([0]), (image,), np.zeros(1, "f4"), np.zeros(1, bool))
    output = TeamLists().write_output({"Board": steps}, {"Board": spec}, b"")
    data = output["rl_output"]["agent_infos"][0]["value"]
    decoder = RecordDecoder(data, spec.actions, (4, 0, 1), "auto")
    steps.observations = decoder.decode(data).observations
    np.testing.assert_allclose(steps.observations[0].ravel(), sent, rtol=1e-6)
    assert original_spec(decoder.spec) == spec
    (restored,) = original_steps(steps, spec).observations
    np.testing.assert_allclose(restored, image, rtol=1e-6, strict=True)
