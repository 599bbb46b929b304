from uuid import UUID

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from tiltyard import RawBytesChannel
from tiltyard.config.sections.parameters import Constant
from tiltyard.envs.unity.protocol import channel_messages as frames
from tiltyard.errors import TiltyardError
from tiltyard.wrappers import UnityVectorEnv


def test_each_agent_of_each_player_keeps_its_place(launch, echo):
    env = launch(UnityVectorEnv, *echo(red_0=[0, 2, True], red_1=[0, 2, False]), players=2)
    assert (env.num_envs, env.metadata["autoreset_mode"]) == (4, AutoresetMode.SAME_STEP)
    seen, info = env.reset()
    assert seen in env.observation_space
    assert info["action_mask"].tolist() == [[0, 1, 1, 1, 1, 1, 1]] * 4

    env.action_space.seed(0)
    action = env.action_space.sample()
    echoed = np.hstack([action["continuous"], action["discrete"]])
    seen, reward, terminated, truncated, info = env.step(action)
    np.testing.assert_allclose(seen["echo"], echoed, atol=1e-6)
    assert reward.tolist() == [10, 11, 10, 11]
    assert not (terminated | truncated).any()

    seen, reward, terminated, truncated, info = env.step(action)
    assert reward.tolist() == [20, 21, 20, 21]
    assert terminated.tolist() == (~truncated).tolist() == [True, False, True, False]
    assert seen["clock"][:, 0].tolist() == [0] * 4
    assert [last["clock"][0] for last in info["final_obs"]] == [2] * 4
    np.testing.assert_allclose([last["echo"] for last in info["final_obs"]], echoed, atol=1e-6)


def test_a_seed_repeats_and_players_differ(launch):
    env = launch(UnityVectorEnv, "game:ball", "agents=2", players=2, seed=3)
    first, _ = env.reset()
    assert not np.array_equal(first[:2], first[2:])
    assert not np.array_equal(env.reset()[0], first)
    np.testing.assert_array_equal(env.reset(seed=3)[0], first)


def test_agents_out_of_step_are_refused(launch, echo):
    env = launch(UnityVectorEnv, *echo(red_0=[0, 1, True], red_1=[0, 3, True]))
    env.reset()
    with pytest.raises(TiltyardError, match="use UnityParallelEnv"):
        env.step(env.action_space.sample())


def test_a_side_channel_reaches_every_player_of_every_launch(launch, echo):
    channel = RawBytesChannel(UUID(bytes_le=frames.PARAMETERS))
    frame = frames.parameter_frame("level", Constant(value=7), run_seed=0, player=0)
    ((_, message),) = frames.split_frames(frame)
    channel.send_raw_data(message)
    env = launch(UnityVectorEnv, *echo(red_0=[0, 2, True]), players=2, side_channels=[channel])
    assert env.reset()[0]["clock"][:, 2].tolist() == [7, 7]
    assert env.reset(seed=1)[0]["clock"][:, 2].tolist() == [7, 7]
