"""Traffic recorded between Unity's own C# runtime and `mlagents-learn`, played back to us."""

import logging
import struct

import numpy as np
import pytest

from tests.envs.unity.scripted import actions_in
from tiltyard.envs.environment import Actions, Aggregation
from tiltyard.envs.unity.protocol import channel_messages, schema
from tiltyard.specs import ActionSpec, SensorSpec

EXCHANGES = {"reach": 48, "masks": 80, "teams": 40, "visual": 40, "late": 230, "oddgrid": 3}


@pytest.fixture
def replay(shared, editor):
    """Plays a capture's requests, and repeats its actions."""

    def run(scene):
        data = (shared / "unity-runtime" / "captures" / f"{scene}.bin").read_bytes()
        messages = []
        while data:
            (length,) = struct.unpack_from("<i", data)
            messages.append(data[4 : 4 + length])
            data = data[4 + length :]
        theirs = [schema.UnityMessage.FromString(message) for message in messages[1::2]]
        env, player = editor(*messages[::2])
        ticks = []
        for reply in theirs[2:]:
            ticks.append(env.receive())
            if reply.header.status != 200:
                env.close()
            elif reply.unity_input.rl_input.command == schema.Command.RESET:
                env.reset()
            else:
                env.send(as_actions(reply))
        return env.specs, ticks, player.replies(), theirs

    return run


def as_actions(reply):
    rows = {}
    for key, actions in sorted(actions_in(reply).items()):
        rows.setdefault(key.partition("?")[0], []).extend(actions)
    return {
        name: Actions(
            np.array([row[0] for row in each], np.float32),
            np.array([row[1] for row in each], np.int64),
        )
        for name, each in rows.items()
    }


@pytest.mark.parametrize("scene", EXCHANGES)
def test_our_replies_mean_what_the_recorded_ones_do(replay, scene):
    def meaning(reply):
        rl_input, start = reply.unity_input.rl_input, reply.unity_input.rl_initialization_input
        sent = channel_messages.split_frames(rl_input.side_channel)
        return (
            (reply.header.status, reply.unity_input.HasField("rl_input"), rl_input.command),
            (start.seed, start.communication_version, start.capabilities, start.num_areas),
            [payload for channel, payload in sent if channel == channel_messages.ENGINE],
            actions_in(reply),
        )

    _, _, ours, theirs = replay(scene)
    assert len(ours) == EXCHANGES[scene]
    assert list(map(meaning, ours)) == list(map(meaning, theirs))


def test_reach(replay):
    specs, ticks, *_ = replay("reach")
    assert specs["Reach"].actions == ActionSpec(2)
    first = ticks[0].steps["Reach"]
    assert first.agent_id.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(np.hypot(*first.observations[0][:, :2].T), 1, rtol=1e-6)
    radius = float(first.observations[0][0, 2])
    assert ticks[0].stats[0] == ("Reach/GoalRadius", radius, Aggregation.MOST_RECENT)
    at_limit = ticks[40].steps["Reach"]
    assert at_limit.ended > 0
    assert not at_limit.terminated.any()


def test_masks_forbid_one_wrong_answer_on_each_branch(replay):
    specs, ticks, *_ = replay("masks")
    assert specs["Masks"].actions == ActionSpec(0, (4, 3))
    for steps in (tick.steps["Masks"] for tick in ticks):
        allowed, cue = steps.action_mask[steps.ended :], steps.observations[0][steps.ended :]
        assert (np.add.reduceat(allowed, [0, 4], axis=1, dtype=int) == [3, 2]).all()
        assert allowed[cue == 1].all()


def test_teams_have_a_group_each_and_lose_a_member(replay):
    _, ticks, *_ = replay("teams")
    steps = [tick.steps["Teams"] for tick in ticks]
    assert steps[0].team.tolist() == [0, 0, 0, 1, 1, 1]
    assert steps[0].group_id.tolist() == [1, 1, 1, 2, 2, 2]
    loss = next(each for each in steps if each.ended)
    assert (loss.ended, len(loss), loss.group_id[:2].tolist()) == (2, 6, [1, 2])
    assert {reward for each in steps for reward in each.group_reward.tolist()} == {-1, 0, 1}


def test_a_late_behavior(replay):
    specs, ticks, *_ = replay("late")
    assert next(at for at, tick in enumerate(ticks) if "Late" in tick.steps) >= 200
    assert specs["Late"].actions == ActionSpec(1, (2,))
    assert [(sensor.shape, sensor.stack) for sensor in specs["Late"].sensors] == [((3,), 3)]


def test_visual(replay, caplog):
    caplog.set_level(logging.INFO)
    specs, ticks, *_ = replay("visual")
    assert specs["Visual"].sensors == (
        SensorSpec("a_rgb_png", (3, 20, 28), "uint8"),
        SensorSpec("b_rgb_raw", (3, 20, 28)),
        SensorSpec("d_gray_png", (1, 20, 28), "uint8"),
        SensorSpec("e_grid_png", (5, 20, 20), "uint8"),
        SensorSpec("f_entities", (4, 3)),
        SensorSpec("StackingSensor_size2_c_stacked_png", (6, 20, 28), "uint8", stack=2),
    )
    assert caplog.text.count("b_rgb_raw sends uncompressed images, read as hwc") == 1
    for tick in ticks:
        rgb, raw, gray, grid, entities, stacked = tick.steps["Visual"].observations
        assert (rgb[:, :, 0, 0] == [0, 0, 255]).all()
        assert (rgb[:, :, 0, -1] == [0, 255, 0]).all()
        np.testing.assert_array_equal(raw * 255, rgb)
        np.testing.assert_array_equal(gray[:, 0], rgb.mean(axis=1))
        np.testing.assert_array_equal(stacked[:, 3:], rgb)
        assert all(np.argwhere(marker).tolist() == [[19, 1]] for marker in grid[:, 4])
        assert (entities[:, :, 1].sum(axis=1) == 1).all()
    first, second = (tick.steps["Visual"].observations for tick in ticks[:2])
    assert not first[5][:, :3].any()
    np.testing.assert_array_equal(second[5][:, :3], first[0])


def test_a_grid_that_is_not_square(replay, caplog):
    _, ticks, *_ = replay("oddgrid")
    grid = ticks[0].steps["Visual"].observations[3]
    assert grid.shape == (2, 5, 28, 20)
    assert "not square" in caplog.text
    # The scene's two objects are in columns 1 and 7. In the game's tensor, columns 20 to 27 of
    # each row overwrite the first eight of the next, so a model never sees either.
    assert not grid.any()
