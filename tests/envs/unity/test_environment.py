"""The protocol, against a scripted Editor."""

import _thread
import logging
import socket
import struct
import threading
from uuid import UUID

import grpc
import numpy as np
import pytest

from tests.envs.unity.scripted import QUIT, READY, actions_in, agent, dial, floats, hello, step
from tests.training import synthetic
from tiltyard.config.sections.parameters import Constant, Gaussian, MultiRangeUniform, Uniform
from tiltyard.envs.environment import Actions, GameClosed
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.envs.unity.connection import ports
from tiltyard.envs.unity.protocol import channel_messages, schema
from tiltyard.envs.unity.side_channels import FloatPropertiesChannel, RawBytesChannel
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec

START = (hello(), READY)


def echo(tick):
    """Each waiting agent's action is its id, twice."""
    return {
        name: Actions(
            np.repeat(steps.agent_id[steps.ended :, None], 2, 1).astype(np.float32),
            np.zeros((len(steps) - steps.ended, 0), np.int64),
        )
        for name, steps in tick.steps.items()
    }


def first_values(reply):
    return {key: [each[0][0] for each in rows] for key, rows in actions_in(reply).items()}


def test_teams_merge_with_ends_first_and_each_gets_its_own_actions(editor, caplog):
    caplog.set_level(logging.INFO)
    call = {
        "B?team=0": [agent(1, done=True, reward=1), agent(1), agent(0)],
        "B?team=1": [
            agent(5, group_id=3, group_reward=2),
            agent(6, done=True, max_step_reached=True),
        ],
    }
    env, player = editor(*START, step(call))
    tick = env.receive()
    steps = tick.steps["B"]
    assert steps.ended == 2
    assert steps.agent_id.tolist() == steps.observations[0][:, 0].tolist() == [1, 6, 1, 0, 5]
    assert steps.team.tolist() == [0, 1, 0, 0, 1]
    assert steps.terminated.tolist() == [True, False, False, False, False]
    assert steps.reward.tolist() == [1, 0, 0, 0, 0]
    assert steps.group_id.tolist() == [0, 0, 0, 0, 3]
    assert steps.group_reward.tolist() == [0, 0, 0, 0, 2]
    env.send(echo(tick))
    assert first_values(player.replies()[2]) == {"B?team=0": [1, 0], "B?team=1": [5]}
    assert "press Play" in caplog.text
    assert "Connected new brain: B?team=1" in caplog.text


@pytest.mark.parametrize(("announced", "known"), [("2.3.0-exp.3", "2.3.0-exp.3"), ("mine", None)])
def test_the_package_version_is_known_once_a_player_has_connected(editor, announced, known):
    env, _ = editor(hello(announced), READY, step([agent(0)]))
    assert isinstance(env, UnityGame)
    assert env.package_version is None
    env.receive()
    assert env.package_version == known


def test_a_decision_overtaken_by_its_end_is_hidden_but_keeps_its_slot(editor):
    records = [agent(7, reward=1), agent(8), agent(7, done=True, reward=2), agent(7, reward=4)]
    env, player = editor(*START, step(records))
    tick = env.receive()
    steps = tick.steps["B"]
    assert (steps.ended, steps.agent_id.tolist()) == (1, [7, 8, 7])
    assert steps.reward.tolist() == [3, 0, 4]
    env.send(echo(tick))
    assert first_values(player.replies()[2]) == {"B?team=0": [0, 8, 7]}


def test_calls_with_only_ends_or_nobody_get_an_empty_input(editor):
    env, player = editor(*START, step([]), step([agent(3, done=True)], brain=None))
    steps = env.receive().steps["B"]
    assert steps.ended == len(steps) == 1
    env.send({})
    for reply in player.replies()[2:]:
        assert reply.unity_input.HasField("rl_input")
        assert actions_in(reply) == {}


def test_masks_say_what_is_allowed_and_never_block_a_whole_branch(editor):
    records = [
        agent(0, action_mask=[True, False, False, False, True]),
        agent(1),
        agent(2, action_mask=[True, True, True, False, False]),
    ]
    env, _ = editor(*START, step(records, brain={"action_spec": {"discrete_branch_sizes": [2, 3]}}))
    mask = env.receive().steps["B"].action_mask
    assert mask.astype(int).tolist() == [[0, 1, 1, 1, 0], [1, 1, 1, 1, 1], [1, 1, 0, 1, 1]]


@pytest.mark.parametrize("after_send", [False, True])
def test_reset_answers_the_open_call_or_the_next(editor, after_send):
    calls = [step([agent(number)]) for number in range(3)]
    env, player = editor(*START, *calls[: 2 + after_send])
    tick = env.receive()
    if after_send:
        env.send(echo(tick))
    env.reset()
    assert env.receive().steps["B"].agent_id.tolist() == [1 + after_send]
    env.close()
    *steps, last = player.replies()[2:]
    assert [reply.unity_input.rl_input.command for reply in steps] == [0] * after_send + [1]
    assert last.header.status == 400


def test_an_old_player_gets_its_deprecated_field_and_a_warning(editor, caplog):
    brain = {"vector_action_size_deprecated": [3, 2]}
    env, player = editor(hello("1.0.8", "1.0.0"), READY, step([agent(0)], brain=brain))
    env.receive()
    assert env.specs["B"].actions == ActionSpec(0, (3, 2))
    env.send({"B": Actions(np.zeros((1, 0), np.float32), np.array([[2, 1]]))})
    action = player.replies()[2].unity_input.rl_input.agent_actions[0].value.value[0]
    assert action.vector_actions_deprecated == struct.pack("<2f", 2, 1)
    assert "needs 2.0.0 or later" in caplog.text


def test_messages_above_four_mebibytes(editor):
    values = np.arange(1_500_000)
    env, _ = editor(*START, step([agent(0, floats(values))]))
    np.testing.assert_array_equal(env.receive().steps["B"].observations[0], [values])


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([hello(protocol="2.0.0")], "speaks version 2.0.0"),
        ([READY], "not a handshake"),
        ([*START, b"\xff\xff"], "not a valid protobuf"),
        ([*START, step([agent(0)], brain=None)], "no brain parameters"),
        ([*START, step([agent(0), agent(1, floats([1, 2]))])], "different sizes"),
        ([*START, step([agent(0)], side_channel=b"short")], "cut short"),
        (
            [
                *START,
                step(
                    [agent(0)], side_channel=channel_messages.frame(channel_messages.ANALYTICS, b"")
                ),
            ],
            "analytics",
        ),
        ([*START, step([agent(0)]) + step([agent(1)])], "one behavior twice"),
        (
            [*START, step({"B?team=0": [agent(0)], "B?team=1": [agent(1, floats([1, 2]))]})],
            r"team=0 in player 0: sensors float32\[1\].*\n.*team=1 .* float32\[2\]",
        ),
    ],
)
def test_faults_are_named(editor, calls, message):
    env, _ = editor(*calls)
    with pytest.raises(GameError, match=message):
        env.receive()


def test_stop_in_the_editor_is_answered_and_closes_the_game(editor):
    env, player = editor(*START, QUIT)
    with pytest.raises(GameClosed):
        env.receive()
    env.close()
    assert len(player.replies()) == 3


def test_stop_in_the_editor_saves_the_run_and_is_no_error(editor, tmp_path):
    env, _ = editor(*START, *[step([agent(0)])] * 3, QUIT)
    result = synthetic.prepare(env, tmp_path).run()
    assert not result.finished
    assert result.behaviors["B"].model.is_file()
    assert (result.folder / "B" / "checkpoint.pt").is_file()


def test_a_compressed_message_is_refused_unopened(editor, free_port):
    editor()
    with dial(free_port) as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(schema.METHOD_PATH)(bytes(10**6), 10, compression=grpc.Compression.Gzip)
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_the_editor_never_times_out_and_the_wait_can_be_interrupted(editor, free_port):
    env, _ = editor(*START, timeout_wait=1)
    threading.Timer(1.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        env.receive()
    env.close()
    env.close()
    socket.create_server(("127.0.0.1", free_port)).close()


def test_the_editor_ignores_base_port_and_may_dial_ipv6(editor):
    if "::1" not in ports.listening_hosts(None):
        pytest.skip("needs IPv6")
    env, _ = editor(*START, step([agent(4)]), host="[::1]", base_port=5005)
    assert env.receive().steps["B"].agent_id.tolist() == [4]


def test_a_busy_port_is_an_error(editor, free_port):
    editor()
    with pytest.raises(GameError, match=f"port {free_port}.*other trainer"):
        editor()


def test_only_loopback_is_listened_on_unless_asked(monkeypatch):
    monkeypatch.setattr(ports, "_has_ipv6", lambda: False)
    assert ports.listening_hosts(None) == ["127.0.0.1"]
    assert ports.listening_hosts("192.0.2.1") == ["127.0.0.1", "192.0.2.1"]
    assert ports.listening_hosts("[::]") == ["::"]


def test_parameters_are_sent_when_they_change(editor):
    env, player = editor(*START, step([agent(0)]))
    parameters = {
        "c": Constant(value=1.5),
        "u": Uniform(min_value=1, max_value=2, seed=5),
        "g": Gaussian(mean=3, st_dev=4, seed=6),
        "m": MultiRangeUniform(intervals=[[1, 2], [5, 6]], seed=7),
    }
    env.set_parameters(parameters)
    tick = env.receive()
    env.set_parameters(parameters | {"c": Constant(value=2.5)})
    env.send(echo(tick))
    channel = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
    first, second = (
        [
            payload
            for id, payload in channel_messages.split_frames(
                reply.unity_input.rl_input.side_channel
            )
            if id == channel
        ]
        for reply in player.replies()[1:]
    )
    assert first == [
        struct.pack("<icif", 1, b"c", 0, 1.5),
        struct.pack("<iciiiff", 1, b"u", 1, 5, 0, 1, 2),
        struct.pack("<iciiiff", 1, b"g", 1, 6, 1, 3, 4),
        struct.pack("<iciiii4f", 1, b"m", 1, 7, 2, 4, 1, 2, 5, 6),
    ]
    assert second == [struct.pack("<icif", 1, b"c", 0, 2.5)]


def test_users_channels_carry_messages_both_ways(editor, caplog):
    raw, properties = RawBytesChannel(UUID(int=1)), FloatPropertiesChannel()
    raw_id, properties_id = raw.channel_id.bytes_le, properties.channel_id.bytes_le
    incoming = raw_id + b"\2\0\0\0hi" + properties_id + struct.pack("<iicf", 9, 1, b"k", 0.5)
    incoming += 2 * (UUID(int=2).bytes_le + bytes(4))
    raw.send_raw_data(b"early")
    env, player = editor(
        *START, step([agent(0)], side_channel=incoming), side_channels=[raw, properties]
    )
    tick = env.receive()
    assert raw.get_and_clear_received_messages() == [b"hi"]
    assert properties.get_property_dict_copy() == {"k": 0.5}
    assert caplog.text.count("unknown side channel") == 1
    properties.set_property("j", 2)
    env.send(echo(tick))
    first, second = (reply.unity_input.rl_input.side_channel for reply in player.replies()[1:])
    assert first.endswith(raw_id + b"\5\0\0\0early")
    assert second == properties_id + struct.pack("<iicf", 9, 1, b"j", 2)


def test_an_editor_that_starts_afresh_carries_on_as_a_new_player(editor):
    env, _ = editor(*START, step([agent(3)]), *START, step([agent(0)]))
    env.send(echo(env.receive()))
    tick = env.receive()
    assert (tick.lost_players, tick.steps["B"].agent_id.tolist()) == ([0], [0])
