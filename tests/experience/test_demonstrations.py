import logging
from dataclasses import replace

import numpy as np
import pytest

from tests.envs.unity.demos.recordings import floats, pair, two_episodes, write_demo
from tests.networks.shapes import CAMERA, CONTINUOUS, ENTITIES, GRID, HYBRID, observations
from tests.training.experts import record_at_random
from tiltyard.envs.unity.demos.format import DemoError
from tiltyard.experience.demonstrations import load_demonstrations
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

ONE = SensorSpec("one", (1,))
SPEC = BehaviorSpec((ONE,), ActionSpec(1, (3,)))


@pytest.fixture
def path(tmp_path):
    return write_demo(tmp_path / "a.demo", two_episodes(), 1, (3,))


def test_each_observation_gets_the_action_that_answered_it(path):
    examples = load_demonstrations(path, spec=SPEC).examples
    assert examples.observations[0].flatten().tolist() == [1, 2, 4]
    assert examples.continuous.flatten().tolist() == pytest.approx([0.1, 0.2, 0.4])
    assert examples.discrete.flatten().tolist() == [1, 2, 1]
    assert examples.mask[:, 0].tolist() == [True, False, True]
    assert examples.terminated.tolist() == [False, True, False]


def test_alignment_can_be_overridden(path):
    assert load_demonstrations(path, "same", spec=SPEC).examples.discrete.tolist() == [
        [0],
        [1],
        [0],
    ]


@pytest.mark.parametrize(("alignment", "agrees"), [("auto", True), ("next", False)])
def test_an_old_recording_is_aligned_with_its_physics(shared, caplog, alignment, agrees):
    caplog.set_level(logging.INFO)
    spec = BehaviorSpec((SensorSpec("ball", (8,)),), CONTINUOUS)
    path = shared / "real-files/demos/Expert3DBall.demo"
    examples = load_demonstrations(path, alignment, spec=spec).examples
    tilting = examples.observations[0][:, 0].diff()
    assert (np.corrcoef(tilting, examples.continuous[:-1, 0])[0, 1] > 0.99) == agrees
    assert caplog.text.count("Detected the old layout") == agrees


def test_episodes_do_not_run_on_across_files(path):
    write_demo(path.with_name("b.demo"), two_episodes()[:2], 1, (3,))
    write_demo(path.with_name("c.demo"), two_episodes()[:2], 1, (3,))
    assert load_demonstrations(path.parent, spec=SPEC).lengths.tolist() == [2, 1, 1, 1]


def test_actions_are_scaled_from_their_bounds(path):
    spec = replace(SPEC, actions=ActionSpec(1, (3,), bounds=((0, 0.2),)))
    examples = load_demonstrations(path, spec=spec).examples
    assert examples.continuous.flatten().tolist() == pytest.approx([0, 1, 1])


def test_declared_sizes_may_leave_out_actuators(tmp_path):
    path = write_demo(tmp_path / "a.demo", two_episodes(), continuous=0, branches=())
    examples = load_demonstrations(path, spec=SPEC).examples
    assert (examples.discrete.flatten().tolist(), examples.mask.sum()) == ([1, 2, 1], 8)


def test_sensors_of_no_length_are_ignored_on_both_sides(tmp_path):
    path = write_demo(tmp_path / "a.demo", [pair(floats([]), 5, continuous=[0])] * 2, 1)
    spec = BehaviorSpec((ONE, SensorSpec("none", (0,))), ActionSpec(1))
    seen = load_demonstrations(path, spec=spec).examples.observations
    assert [each.tolist() for each in seen] == [[[5]], [[]]]


@pytest.mark.parametrize("layout", ["auto", "hwc"])
def test_our_own_recordings_come_back_exactly(tmp_path, layout):
    spec = BehaviorSpec((CAMERA, GRID, ENTITIES), HYBRID)
    path = record_at_random(tmp_path / "a.demo", spec)
    loaded = load_demonstrations(path, spec=spec, layout=layout).examples.observations
    for column, expected in zip(loaded, observations(spec, 1, seed=2), strict=True):
        np.testing.assert_array_equal(column[2:3], expected, strict=True)


def test_compression_may_differ_from_the_live_sensor(tmp_path):
    spec = BehaviorSpec((CAMERA,), CONTINUOUS)
    path = record_at_random(tmp_path / "png.demo", spec)
    live = replace(spec, sensors=(replace(CAMERA, dtype="float32"),))
    (loaded,) = load_demonstrations(path, spec=live).examples.observations
    np.testing.assert_array_equal(
        loaded[:1], observations(spec, 1)[0] / np.float32(255), strict=True
    )

    path = write_demo(tmp_path / "raw.demo", [pair(floats([[[0, 0.2, 1]]]), continuous=[0])] * 2, 1)
    live = BehaviorSpec((SensorSpec("camera", (3, 1, 1), "uint8"),), ActionSpec(1))
    (loaded,) = load_demonstrations(path, spec=live).examples.observations
    np.testing.assert_array_equal(loaded.flatten(), np.uint8([0, 51, 255]), strict=True)


@pytest.mark.parametrize(
    ("declared", "change", "cause"),
    [
        (
            (3,),
            {"sensors": (ONE, ONE)},
            r"shapes \[\(1,\)\], and the behavior's \[\(1,\), \(1,\)\]",
        ),
        ((3,), {"actions": ActionSpec(2, (3,))}, "1 continuous actions and 1 branches"),
        ((3,), {"actions": ActionSpec(1, (4,))}, r"sizes \[3\], and the behavior's \[4\]"),
        ((), {"actions": ActionSpec(1, (2,))}, "makes choices"),
        ((), {"actions": ActionSpec(1, (4,))}, "masks cover 3 choices"),
    ],
)
def test_a_mismatch_names_the_file_and_the_cause(tmp_path, declared, change, cause):
    path = write_demo(tmp_path / "a.demo", two_episodes(), 1, declared)
    with pytest.raises(DemoError, match=f"a.demo does not fit the behavior: .*{cause}"):
        load_demonstrations(path, spec=replace(SPEC, **change))


def test_one_pair_is_too_few(tmp_path):
    path = write_demo(tmp_path / "a.demo", two_episodes()[:1], 1, (3,))
    with pytest.raises(DemoError, match="holds no decision"):
        load_demonstrations(path, spec=SPEC)
