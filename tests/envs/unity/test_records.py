"""Records and actions, checked against protobuf's own reading of them."""

import io
import struct
from contextlib import suppress

import numpy as np
import pyspng
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.envs.unity.scripted import actions_in, agent, floats
from tiltyard.envs.unity.codec import ActionEncoder
from tiltyard.envs.unity.protocol import schema, wire
from tiltyard.envs.unity.protocol.images import PngDecoder, fit_grid
from tiltyard.envs.unity.records import RecordDecoder
from tiltyard.specs import ActionSpec, SensorSpec

PICTURE = np.random.default_rng(0).integers(0, 256, (12, 4, 5), np.uint8)
CAMERA = SensorSpec("camera", (3, 4, 5), "uint8")


def serialise(*records):
    return schema.MESSAGES["AgentInfoList"](value=records).SerializeToString()


def decode(data, package=(4, 0, 0), layout="auto"):
    decoder = RecordDecoder(data, ActionSpec(0, (2,)), package, layout)
    return decoder.spec, decoder.decode(data)


def png(planes, shape, **fields):
    data = io.BytesIO()
    for start in range(0, len(planes), 3):
        Image.fromarray(planes[start : start + 3].transpose(1, 2, 0)).save(data, "PNG")
    return {"shape": shape, "compression_type": 1, "compressed_data": data.getvalue()} | fields


@pytest.mark.parametrize("rows", [1, 5, 100])
@pytest.mark.parametrize("density", [0.3, 1])
def test_zeros_absent_from_the_wire_keep_their_rows(rows, density):
    rng = np.random.default_rng(rows)
    table = rng.integers(-9, 9, (6, rows)) * (rng.random((6, rows)) < density)
    names = ["id", "reward", "done", "max_step_reached", "group_id", "group_reward"]
    types = [int, float, bool, bool, int, float]
    sent = [list(map(kind, column)) for kind, column in zip(types, table, strict=True)]
    records = [dict(zip(names, row, strict=True)) for row in zip(*sent, strict=True)]
    _, got = decode(serialise(*(agent(**record) for record in records)))
    columns = [got.agent_id, got.reward, got.done, got.interrupted, got.group_id, got.group_reward]
    assert [[0] * rows if each is None else each.tolist() for each in columns] == sent


def test_sensors_are_described_and_split():
    def sensors(start):
        return (
            floats([start, 1, 2, 3], name="StackingSensor_size2_Vector"),
            floats([], name="empty"),
            floats([[start, 5], [6, 7]], name="goal", observation_type=1),
        )

    spec, records = decode(serialise(agent(0, *sensors(10)), agent(1, *sensors(20))))
    assert spec.sensors == (
        SensorSpec("StackingSensor_size2_Vector", (4,), stack=2),
        SensorSpec("empty", (0,)),
        SensorSpec("goal", (2, 2), is_goal=True),
    )
    assert [each.tolist() for each in records.observations] == [
        [[10, 1, 2, 3], [20, 1, 2, 3]],
        [[], []],
        [[[10, 5], [6, 7]], [[20, 5], [6, 7]]],
    ]
    assert all(each.flags.writeable and each.flags.aligned for each in records.observations)


def test_repeated_numbers_need_not_be_packed():
    values = struct.pack("<BfBf", 0x0D, 1.5, 0x0D, 2.5)
    record = b"\x58\x01\x58\x00" + wire.field(13, b"\x08\x02" + wire.field(4, values))
    _, records = decode(wire.field(1, record))
    assert records.observations[0].tolist() == [[1.5, 2.5]]
    assert records.forbidden.tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("package", "layout", "shape", "properties", "channels_last"),
    [
        ((2, 3, 0), "auto", (4, 5, 3), [2, 2, 1], True),
        ((0, 0, 0), "auto", (4, 5, 3), [], True),
        ((3, 0, 0), "auto", (3, 4, 5), [1, 2, 2], True),
        ((4, 0, 0), "auto", (3, 4, 5), [], True),
        ((4, 0, 1), "auto", (3, 4, 5), [1, 2, 2], False),
        ((4, 0, 0), "chw", (3, 4, 5), [1, 2, 2], False),
        ((4, 1, 0), "hwc", (3, 4, 5), [1, 2, 2], True),
    ],
)
def test_uncompressed_images_come_out_channels_first(
    package, layout, shape, properties, channels_last
):
    sent = PICTURE[:3].transpose(1, 2, 0) if channels_last else PICTURE[:3]
    observation = floats(sent, shape=shape, dimension_properties=properties)
    _, records = decode(serialise(agent(0, observation)), package, layout)
    np.testing.assert_array_equal(records.observations[0], [PICTURE[:3]])


BLANK = np.zeros((4, 4, 5), np.uint8)
GRAY = PICTURE[:6].reshape(2, 3, 4, 5).mean(axis=1).round()
FOUR_STACKED = [0, 1, 2, 3, -1, -1, 4, 5, 6, 7, -1, -1]


@pytest.mark.parametrize(
    ("planes", "shape", "mapping", "expected"),
    [
        (PICTURE[:3], (4, 5, 3), [], PICTURE[:3]),
        (PICTURE[:6], (5, 4, 5), [], PICTURE[:5]),
        (PICTURE[:3], (1, 4, 5), [], GRAY[:1]),
        (PICTURE[:6], (2, 4, 5), [0, 0, 0, 1, 1, 1], GRAY),
        (PICTURE, (8, 4, 5), FOUR_STACKED, PICTURE[[0, 1, 2, 3, 6, 7, 8, 9]]),
        (np.vstack([BLANK[:3], PICTURE[:6]]), (8, 4, 5), FOUR_STACKED, [*BLANK, *PICTURE[:4]]),
    ],
    ids=["channels last", "joined", "gray", "stacked gray", "mapped", "blank frame"],
)
def test_pngs(planes, shape, mapping, expected):
    observation = png(planes, shape, compressed_channel_mapping=mapping)
    spec, records = decode(serialise(agent(0, observation)))
    assert spec.sensors[0].dtype == records.observations[0].dtype == "uint8"
    np.testing.assert_array_equal(records.observations[0], [expected])


def test_a_stacked_frame_is_decoded_once(monkeypatch):
    calls = [serialise(agent(0, png(PICTURE[at : at + 6], (6, 4, 5)))) for at in (0, 3, 6)]
    decoder = RecordDecoder(calls[0], ActionSpec(), (4, 0, 0))
    opened, load = [], pyspng.load
    monkeypatch.setattr(pyspng, "load", lambda *a: opened.append(a) or load(*a))
    pictures = [decoder.decode(call).observations[0][0] for call in calls]
    np.testing.assert_array_equal(pictures, [PICTURE[:6], PICTURE[3:9], PICTURE[6:]])
    assert len(opened) == 4


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_any_kind_of_png_reads_as_pillow_reads_it(mode):
    image, data = Image.fromarray(PICTURE[:3].transpose(1, 2, 0)).convert(mode), io.BytesIO()
    image.save(data, "PNG")
    picture = PngDecoder(CAMERA, []).decode([data.getvalue()])[0]
    np.testing.assert_array_equal(picture.transpose(1, 2, 0), image.convert("RGB"))


def test_a_png_with_a_byte_changed_is_refused():
    whole = png(PICTURE[:3], CAMERA.shape)["compressed_data"]
    for at in range(len(whole) - 12):  # the last chunk only marks the end
        damaged = bytearray(whole)
        damaged[at] ^= 1
        with pytest.raises(wire.ProtocolError):
            PngDecoder(CAMERA, []).decode([bytes(damaged)])


def test_a_grid_that_is_not_square_is_laid_out_as_in_the_game():
    wide = np.array([[[1, 2, 3], [4, 5, 6]]], np.uint8)
    # 4, 5, 6 go to cells 2, 3, 4 of the tensor, and then 1, 2, 3 go to cells 0, 1, 2.
    assert fit_grid(wide).tolist() == [[[1, 2], [3, 5], [6, 0]]]
    assert fit_grid(wide.transpose(0, 2, 1)).tolist() == wide.tolist()


@settings(max_examples=400)
@given(st.data())
def test_damage_is_a_protocol_error_or_leaves_the_shapes_whole(data):
    record = agent(1, floats([1, 2]), png(PICTURE[:3], (3, 4, 5)), action_mask=[True, False])
    whole = serialise(record, record | {"reward": 1, "done": True})
    damaged = bytearray(whole)
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[data.draw(st.integers(0, len(whole) - 1))] = data.draw(st.integers(0, 255))
    with suppress(wire.ProtocolError):
        spec, records = decode(bytes(damaged))
        shapes = [(len(records.agent_id), *sensor.shape) for sensor in spec.sensors]
        assert [each.shape for each in records.observations] == shapes


@pytest.mark.parametrize("continuous", [0, 2, 40])
@pytest.mark.parametrize("branches", [(), (3, 128), (2, 129), (20_000,)])
def test_actions_read_back(continuous, branches):
    values = np.arange(3 * continuous, dtype=np.float32).reshape(3, continuous) / 8
    largest = np.array(branches, np.int64) - 1
    choices = np.stack([largest, largest * 0, largest // 2])
    entry = ActionEncoder("B?team=0", ActionSpec(continuous, branches)).encode(values, choices)
    reply = schema.UnityMessage.FromString(wire.reply(entry, b""))
    expected = list(zip(values.tolist(), choices.tolist(), strict=True))
    assert actions_in(reply) == {"B?team=0": expected}
