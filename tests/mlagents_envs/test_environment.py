import io
import pickle
import shutil
import socket
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from PIL import Image

from mlagents_envs import exception
from mlagents_envs.base_env import ActionTuple, DimensionProperty, ObservationType
from mlagents_envs.environment import UnityEnvironment
from tests.envs.unity.scripted import QUIT, actions_in, agent, floats, hello, step
from tiltyard.envs.unity.connection.connection import PlayerExit
from tiltyard.envs.unity.protocol import schema

B = "B?team=0"
HYBRID = {"action_spec": {"num_continuous_actions": 1, "discrete_branch_sizes": [2, 3]}}
TWO = step([agent(4), agent(9)])


def png(pixels, shape, **fields):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file := io.BytesIO(), "PNG")
    return {"shape": shape, "compression_type": 1, "compressed_data": file.getvalue()} | fields


def test_the_arguments_reach_the_launch_and_the_handshake(connect, tmp_path):
    env, game = connect(
        greeting=hello(hybrid_actions=True),
        file_name=tmp_path / "Game",
        worker_id=3,
        seed=-5,
        no_graphics_monitor=True,
        additional_args=["--level", 2],
        log_folder=str(tmp_path),
        num_areas=4,
    )
    launch, told = game.launch, game.reply(0).unity_input.rl_initialization_input
    assert (launch.port, launch.graphics, launch.arguments) == (5008, False, ("--level", "2"))
    assert (launch.log, launch.listen) == (tmp_path / "Player-3.log", None)
    assert (told.seed, told.num_areas) == (-5, 4)
    assert env.academy_capabilities.hybridActions
    assert not env.academy_capabilities.multiAgentGroups
    assert len(game.replies) == 1  # the first reset is the script's
    assert not env.behavior_specs

    editor = connect(no_graphics_monitor=True)[1].launch
    assert (editor.build, editor.port, editor.graphics) == (None, 5004, True)


def test_every_record_arrives_in_order_and_each_team_is_a_behavior(connect):
    records = [
        agent(7, reward=1, action_mask=[True, True, False, True, False], group_id=2),
        agent(3, reward=2, done=True, max_step_reached=True, group_reward=5),
        agent(3, reward=3, done=True),
        agent(3),
    ]
    env, _ = connect(step({B: records, "B?team=1": [agent(8)]}, brain=HYBRID), step({}))
    env.step()  # which stands for the first reset
    assert list(env.behavior_specs) == [B, "B?team=1"]
    deciding, ended = env.get_steps(B)
    assert (deciding.agent_id.dtype, list(deciding), deciding.group_id) == ("int32", [7, 3], [2, 0])
    assert [mask.tolist() for mask in deciding.action_mask] == [
        [[True, True], [False, False]],
        [[False, True, False], [False, False, False]],
    ]
    assert (deciding[7].reward, deciding[3].obs[0].tolist()) == (1, [3])
    assert (ended.reward.tolist(), ended.interrupted.tolist()) == ([2, 3], [True, False])
    assert ended.group_reward.tolist() == [5, 0]
    assert 7 not in ended
    assert pickle.loads(pickle.dumps((env.behavior_specs, ended)))[1][3].reward == 3

    env.step()  # a call with no agents is a step too
    deciding, ended = env.get_steps(B)
    assert (deciding.obs[0].shape, deciding.action_mask, len(ended)) == ((0, 1), None, 0)


def test_actions_go_to_their_agents_and_the_rest_get_zeros(connect):
    call = step([agent(4), agent(5, done=True), agent(9)], brain=HYBRID)
    env, game = connect(*[call] * 4)
    env.reset()
    assert game.last_input.command == schema.Command.RESET
    env.set_actions(B, ActionTuple(np.array([[0.5], [7]]), np.array([[1, 2], [0, 1]])))
    env.set_action_for_agent(B, 9, ActionTuple(np.array([[-2]]), np.array([[-1, 2**31 - 1]])))
    env.step()
    assert actions_in(game.reply(-1)) == {B: [([0.5], [1, 2]), ([-2], [-1, 2**31 - 1])]}
    env.step()
    assert actions_in(game.reply(-1)) == {B: [([0], [0, 0])] * 2}


def test_a_wrong_action_is_named(connect):
    env, _ = connect(TWO)
    env.reset()
    for action, message in [
        (ActionTuple(np.zeros(2)), r"shape \(2, 2\) .* got \(2,\)"),
        (ActionTuple(discrete=np.zeros((2, 2))), r"got \(2, 0\) and \(2, 2\)"),
        (ActionTuple(), r"shape \(2, 2\)"),
        (np.zeros((2, 2)), "Pass ActionTuple"),
    ]:
        with pytest.raises(exception.UnityActionException, match=message):
            env.set_actions(B, action)
    with pytest.raises(exception.UnityActionException, match=r"no behavior 'B'.*'B\?team=0'"):
        env.get_steps("B")
    with pytest.raises(IndexError, match="Agent 5"):
        env.set_action_for_agent(B, 5, ActionTuple(np.zeros((1, 2))))


def test_pictures_are_floats_and_gray_is_not_rounded(connect):
    pixels = [[[255, 0, 1], [10, 20, 31]]]
    gray = png(pixels, [1, 1, 2], dimension_properties=[1, 2, 2], observation_type=1, name="gray")
    env, _ = connect(step([agent(0, png(pixels, [3, 1, 2]), gray)]))
    env.reset()
    color, gray = env.get_steps(B)[0][0].obs
    assert color.dtype == gray.dtype == np.float32
    assert np.array_equal(color, np.float32(pixels).transpose(2, 0, 1) / 255)
    assert gray.ravel() * 255 == pytest.approx([256 / 3, 61 / 3])
    first, second = env.behavior_specs[B].observation_specs
    assert first.dimension_property == (DimensionProperty.UNSPECIFIED,) * 3
    assert second == ((1, 1, 2), (1, 2, 2), ObservationType.GOAL_SIGNAL, "gray")


def test_an_old_packages_pngs_are_channels_last(connect):
    pixels = [[[255, 0, 0], [0, 0, 255]]]
    env, _ = connect(step([agent(0, png(pixels, [1, 2, 3]))]), greeting=hello("2.3.0"))
    env.reset()
    assert (env.get_steps(B)[0][0].obs[0] * 255).tolist() == pixels


@pytest.mark.parametrize(
    ("package", "layout", "declared", "expected"),
    [
        ("4.0.0", "auto", (2, 1, 3), [[[0, 2, 4]], [[1, 3, 5]]]),
        ("4.0.0", "chw", (2, 1, 3), [[[0, 1, 2]], [[3, 4, 5]]]),  # as upstream scrambles it
        ("4.0.1", "auto", (2, 1, 3), [[[0, 1, 2]], [[3, 4, 5]]]),
        ("2.3.0", "auto", (1, 3, 2), [[[0, 1], [2, 3], [4, 5]]]),
    ],
)
def test_raw_images_have_the_declared_shape(connect, package, layout, declared, expected):
    call = step([agent(0, floats(np.arange(6).reshape(declared)))])
    env, _ = connect(call, greeting=hello(package), image_layout=layout)
    env.reset()
    assert env.behavior_specs[B].observation_specs[0].shape == declared
    assert env.get_steps(B)[0][0].obs[0].tolist() == expected


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (QUIT, exception.UnityCommunicatorStoppedException, "quit"),
        (None, exception.UnityTimeOutException, "within 0.01 seconds"),
        (b"\xff\xff", exception.UnityCommunicationException, "protobuf"),
        (step([agent(4, floats([1, 2]))]), exception.UnityObservationException, "sizes"),
        (step([agent(4, floats([np.nan]))]), RuntimeError, "observations .* NaN"),
        (step([agent(4, reward=np.inf)]), RuntimeError, "rewards .* Infinite"),
    ],
    ids=["quit", "silence", "garbage", "size", "nan", "infinity"],
)
def test_each_failure_has_its_exception_and_close_still_works(connect, call, kind, message):
    env, game = connect(TWO, call, timeout_wait=0.01)
    env.reset()
    with pytest.raises(kind, match=message):
        env.step()
    env.close()
    assert game.grace is not None
    for method in (env.step, env.reset, env.close):
        with pytest.raises(exception.UnityEnvironmentException, match="closed"):
            method()


def test_a_crash_shows_the_log(connect):
    env, game = connect(None)
    game.end = PlayerExit("exited with code 9", cleanly=False)
    with pytest.raises(exception.UnityEnvironmentException, match=r"code 9\.\nthe log"):
        env.reset()


@pytest.mark.parametrize(("method", "replies", "agent_id"), [("step", 3, 1), ("reset", 4, 2)])
def test_a_step_that_was_cut_short_is_not_answered_twice(connect, method, replies, agent_id):
    env, game = connect(TWO, None, step([agent(1)]), step([agent(2)]), timeout_wait=0.01)
    env.reset()
    with pytest.raises(exception.UnityTimeOutException):
        env.step()
    game.call()
    getattr(env, method)()
    assert (len(game.replies), list(env.get_steps(B)[0])) == (replies, [agent_id])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"worker_id": 1}, "only one Editor"),
        ({"file_name": "nowhere/Game"}, "no Unity build .* 'nowhere/Game'"),
        ({"base_port": 70000}, "from 1 to 65535"),
        ({"image_layout": "CHW"}, "'chw'"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(exception.UnityEnvironmentException, match=message):
        UnityEnvironment(**arguments)


def test_a_real_player_is_played_and_its_port_is_freed():
    build = shutil.which("tiltyard-player", path=sysconfig.get_path("scripts"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(exception.UnityWorkerInUseException) as caught:
            UnityEnvironment(build, worker_id=2, base_port=port - 2)
    assert "worker 2 is" in str(pickle.loads(pickle.dumps(caught.value)))

    env = UnityEnvironment(build, base_port=port, additional_args=["game:ball", "agents=3"])
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    before = env.get_steps(name)[0].obs[0]
    env.set_actions(name, spec.action_spec.random_action(3))
    env.step()
    assert (name, before.shape) == ("3DBall?team=0", (3, 8))
    assert not np.array_equal(before, env.get_steps(name)[0].obs[0])
    env.close()
    with pytest.raises(exception.UnityTimeOutException, match="press Play"):
        UnityEnvironment(base_port=port, timeout_wait=0.01)
    socket.create_server(("127.0.0.1", port)).close()


def test_unitys_own_package_is_named_if_it_is_installed_too(tmp_path, monkeypatch, capsys):
    from tiltyard.cli.main import main

    (folder := tmp_path / "mlagents_envs-1.1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: mlagents_envs\nVersion: 1.1.0\n", "utf-8")
    command = [sys.executable, "-c", "import mlagents_envs"]
    beside = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "mlagents_envs 1.1.0 is installed beside Tiltyard" in beside.stderr
    assert not subprocess.run(command, capture_output=True, check=True).stderr

    # Installed last, it overwrites this package, which leaves it to the commands to say so.
    monkeypatch.syspath_prepend(tmp_path)
    main(["inspect", "nothing.onnx"])
    assert "pip uninstall mlagents mlagents_envs" in capsys.readouterr().err
