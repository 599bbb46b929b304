import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.envs.unity.demos.recordings import floats, pair, two_episodes, write_demo
from tests.envs.unity.fake_players import memory_cap
from tests.training.experts import record_at_random
from tiltyard.envs.unity.demos.format import DemoError, Pair
from tiltyard.envs.unity.demos.reader import demo_files, read_demo
from tiltyard.envs.unity.protocol import limits
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

# Pairs, done flags, summed reward and the first observation's sums, as ML-Agents reads them.
REAL = {
    "Expert3DBall": (549, 0, 54.800001, [2.736890], "same"),
    "ExpertBasic": (73, 10, 9.28, [1.0], "same"),
    "ExpertPyramid": (1751, 9, 16.264, [12.723325, 13.3164, 14.0, 7.992736], "next"),
    "ExpertGridWorld": (53, 13, 12.74, [5826.721826], "next"),
    "ExpertFood-0.12": (551, 0, 6.0, [12.319876, 0], "next"),
    "testdcvis": (38, 0, 0, [8292.921569, 0], "same"),
    "testhybridvis": (25, 0, 4.0, [8261.757087, 0], "next"),
    "PlayerDemo_3": (1153, 3, 7063.0, [0.000207, 2594.476944], "next"),
    "Dungeon-1013": (560, 1, 1.9441, [387.5, 3.934483], "next"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_recordings(shared, name):
    pairs, ends, reward, sums, alignment = REAL[name]
    recording = read_demo(shared / f"real-files/demos/{name}.demo")
    assert (len(recording), recording.done.sum(), recording.alignment) == (pairs, ends, alignment)
    assert recording.reward.sum(dtype=float) == pytest.approx(reward, abs=1e-5)
    first = [
        x[0].sum(dtype=float) / (255 if x.dtype == "u1" else 1) for x in recording.observations
    ]
    assert first == pytest.approx(sums, rel=1e-7, abs=1e-6)


def test_the_oldest_layout_is_refused_by_name(shared):
    with pytest.raises(DemoError, match=r"0\.10\.demo has the layout of ML-Agents 0\.10"):
        read_demo(shared / "real-files/demos/ExpertBasic-0.10.demo")


def test_no_step_starts_from_an_ending(tmp_path):
    recording = read_demo(write_demo(tmp_path / "a.demo", two_episodes(), 1, (3,)))
    assert recording.steps().tolist() == [0, 1, 3]
    assert recording.episode_lengths().tolist() == [2, 1]
    assert recording.terminated.tolist() == [False, False, True, False, False]


@pytest.mark.parametrize(("space", "sizes"), [(1, [2]), (0, [3, 3])])
def test_deprecated_action_fields(tmp_path, space, sizes):
    old = {"vector_action_size_deprecated": sizes, "vector_action_space_type_deprecated": space}
    recording = read_demo(write_demo(tmp_path / "a.demo", [pair(0, deprecated=[1, 2])], **old))
    columns = [recording.discrete.tolist(), recording.continuous.tolist()]
    assert (columns[space], columns[1 - space]) == ([[1, 2]], [[]])


@pytest.mark.parametrize(
    ("shape", "properties", "layout", "first_channel", "warns"),
    [
        ((1, 3, 2), (), "auto", [0, 2, 4], False),
        ((2, 1, 3), (1, 2, 2), "auto", [0, 2, 4], True),
        ((2, 1, 3), (1, 2, 2), "hwc", [0, 2, 4], False),
        ((2, 1, 3), (1, 2, 2), "chw", [0, 1, 2], False),
    ],
)
def test_order_of_pixels(tmp_path, caplog, shape, properties, layout, first_channel, warns):
    image = floats(range(6), shape, dimension_properties=properties)
    recording = read_demo(write_demo(tmp_path / "a.demo", [pair(image)], 1), layout)
    assert recording.observations[0][0, 0].tolist() == [first_channel]
    assert ("--image-layout chw" in caplog.text) == warns


@pytest.mark.parametrize(
    ("pairs", "steps", "keep", "cause"),
    [
        (two_episodes(), None, 0, "is empty"),
        ([], 0, None, "holds no steps"),
        (two_episodes(), 0, None, "was never closed"),
        (two_episodes(), None, -20, "is cut off after 4 of its 5 steps"),
        ([pair(np.nan)], None, None, "holds NaN"),
        ([pair(1), pair(1, 2)], None, None, "is damaged.*observations of different sizes"),
        ([pair(1, discrete=[1]), pair(1, discrete=[1, 1])], None, None, "is damaged.*differ"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, pairs, steps, keep, cause):
    path = write_demo(tmp_path / "bad.demo", pairs, 1, (3,), steps)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(DemoError, match=f"bad.demo {cause}"):
        read_demo(path)


def test_the_size_limit_covers_decoded_images(tmp_path, monkeypatch):
    image = SensorSpec("blank", (3, 64, 64), "uint8")
    path = record_at_random(tmp_path / "a.demo", BehaviorSpec((image,), ActionSpec(1)), blank=True)
    monkeypatch.setattr(limits, "DEMO_BYTES", 2 * path.stat().st_size)
    with pytest.raises(DemoError, match="the limit for one recording"):
        read_demo(path)


def test_huge_recordings_are_refused_before_they_take_memory(tmp_path):
    def refusal(pairs, steps=None, size=None):
        path = write_demo(tmp_path / "a.demo", pairs, 1, steps=steps)
        if size:
            os.truncate(path, size)
        with memory_cap(20 << 20), pytest.raises(DemoError) as error:
            read_demo(path)
        return str(error.value)

    picture = {"shape": (3, 4096, 4096), "compression_type": 1}
    assert "needs 46.9 GiB" in refusal([pair(picture)] * 1000)
    assert "the limit for one recording" in refusal(
        [pair(1, discrete=[1] * 10**6)] + [pair(1)] * 3000
    )
    assert "counts 2,000,000,000 steps" in refusal([pair(1)], 2 * 10**9)
    assert "step 1 is empty" in refusal([pair(1), Pair()], 10**6, size=2 << 20)


def test_another_kind_of_file_is_refused_by_its_first_bytes(tmp_path):
    (tmp_path / "film.demo").write_bytes(b"\xff" * (8 << 20))
    with memory_cap(1 << 20), pytest.raises(DemoError, match="it has no header"):
        read_demo(tmp_path / "film.demo")


def test_folders(tmp_path):
    with pytest.raises(DemoError, match=r"holds no \.demo file"):
        demo_files(tmp_path)
    with pytest.raises(DemoError, match="There is no demonstration at"):
        demo_files(tmp_path / "missing")
    for name in ("b.demo", "a.demo", "a.demo.meta"):
        (tmp_path / name).touch()
    assert [each.name for each in demo_files(tmp_path)] == ["a.demo", "b.demo"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    sensors = SensorSpec("v", (2,)), SensorSpec("camera", (3, 2, 2), "uint8")
    path = tmp_path_factory.mktemp("demos") / "small.demo"
    return record_at_random(path, BehaviorSpec(sensors, ActionSpec(1, (2,))), lengths=[2])


@settings(max_examples=400)
@given(edits=st.lists(st.tuples(st.integers(0, 600), st.integers(0, 2), st.binary(max_size=3))))
def test_damage_is_read_or_refused(small, edits):
    data = bytearray(small.read_bytes())
    for at, removed, inserted in edits:
        data[at : at + (removed and len(inserted))] = inserted
    damaged = small.with_name("damaged.demo")
    damaged.write_bytes(data)
    with suppress(DemoError):
        recording = read_demo(damaged)
        columns = *recording.observations, recording.continuous, recording.forbidden
        assert {len(column) for column in columns} == {len(recording)}


def test_describing_a_recording_loads_no_torch(small):
    code = "import sys, tiltyard; tiltyard.inspect(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, small], check=True)
