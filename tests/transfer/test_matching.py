import itertools

import numpy as np
import pytest

from tiltyard.config.sections.mapping import InitMapping
from tiltyard.errors import ConfigError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.transfer.matching import match
from tiltyard.transfer.statistics import likeliest_places


def matched(old, new, before=(2,), now=(2,), **given):
    specs = (BehaviorSpec(tuple(x), ActionSpec(0, y)) for x, y in ((old, before), (new, now)))
    return match(*specs, InitMapping.model_validate(given))


def test_a_shallower_stack_repeats_its_oldest_frame():
    old, new = SensorSpec("x", (6,), stack=3), SensorSpec("x", (4,), stack=2)
    assert matched([old], [new]).sensors[0].places.tolist() == [0, 1, 0, 1, 2, 3]


def test_sensors_without_names_are_matched_by_shape_and_then_in_order():
    old = [SensorSpec(f"obs_{i}", (size,)) for i, size in enumerate([2, 4, 2])]
    new = [SensorSpec(name, (size,)) for name, size in zip("abc", [2, 2, 5], strict=True)]
    assert {k: x.index for k, x in matched(old, new).sensors.items()} == {0: 0, 1: 2, 2: 1}


@pytest.mark.parametrize(
    ("before", "now", "choices"),
    [
        ((3, 2), (3, 4, 2), [0, 1, 2, 7, 8]),
        ((3, 2), (2,), [-1, -1, -1, 0, 1]),
        ((3, 2), (2, 3), [0, 1, -1, 2, 3]),
    ],
)
def test_branches_are_matched_by_their_sizes_or_else_in_order(before, now, choices):
    sensors = [SensorSpec("x", (1,))]
    assert matched(sensors, sensors, before=before, now=now).choices.tolist() == choices


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sensors": {"y": {}}}, "names the sensor 'y', but the game has only these that fit: x"),
        ({"sensors": {"x": {"was": "w"}}}, "'w', but the weights have only"),
        ({"sensors": {"x": {"was": "new"}}}, "no sensor in common"),
        ({"sensors": {"x": {"values": "0-2"}}}, "lists 3 values of 'x', but the game has 2"),
        ({"sensors": {"x": {"values": [5]}}}, "there were only 2"),
        ({"sensors": {"x": {"values": [0, 0]}}}, "listed twice"),
        ({"choices": [[0], [1]]}, "choices for 2 branches"),
    ],
)
def test_a_wrong_mapping_is_explained(given, message):
    sensors = [SensorSpec("x", (2,))]
    with pytest.raises(ConfigError, match=message):
        matched(sensors, sensors, **given)


@pytest.mark.parametrize("seed", range(5))
def test_the_likeliest_places_are_those_that_trying_all_finds(seed):
    costs = np.random.default_rng(seed).random((3, 6))
    best = min(itertools.combinations(range(6), 3), key=lambda x: costs[range(3), x].sum())
    assert tuple(likeliest_places(costs)) == best
    assert tuple(np.flatnonzero(likeliest_places(costs.T) >= 0)) == best
