from uuid import UUID

import pytest

import tiltyard
from mlagents_envs import exception, side_channel
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.float_properties_channel import FloatPropertiesChannel
from mlagents_envs.side_channel.raw_bytes_channel import RawBytesChannel
from mlagents_envs.side_channel.side_channel import IncomingMessage, OutgoingMessage, SideChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod, StatsSideChannel
from tests.envs.unity.scripted import agent, step
from tiltyard.envs.unity.protocol.channel_messages import ENGINE, STATS, frame

ID = UUID("0c1f6a52-7d0e-4b8a-9a43-5e2f1d6c8b70")


def test_the_classes_are_those_that_training_takes():
    assert SideChannel is side_channel.SideChannel is tiltyard.SideChannel
    assert (IncomingMessage, OutgoingMessage) == (
        tiltyard.IncomingMessage,
        tiltyard.OutgoingMessage,
    )


def test_the_messages_are_upstreams_bytes():
    engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
    engine.set_configuration_parameters(width=2, height=3, time_scale=0, capture_frame_rate=0)
    parameters.set_float_parameter("a", 1)
    parameters.set_uniform_sampler_parameters("a", 2, 1, seed=-1)
    parameters.set_gaussian_sampler_parameters("a", 1, 2, seed=3)
    parameters.set_multirangeuniform_sampler_parameters("a", [(1, 2), (0, 1)], seed=4)
    assert [each.hex() for each in engine.message_queue + parameters.message_queue] == [
        "000000000200000003000000",
        "0200000000000000",
        "0400000000000000",
        "0100000061000000000000803f",
        "010000006101000000ffffffff00000000000000400000803f",
        "01000000610100000003000000010000000000803f00000040",
        "0100000061010000000400000002000000040000000000803f00000040000000000000803f",
    ]
    with pytest.raises(exception.UnitySideChannelException, match="both width and height"):
        engine.set_configuration_parameters(width=2)


def test_messages_travel_with_resets_and_steps_and_no_analytics_go_unasked(connect, caplog):
    stat = frame(STATS, bytes.fromhex("0100000061" + "0000803f" + "02000000"))
    incoming = frame(ID.bytes_le, b"pong") + stat * 2 + frame(bytes(16), b"")
    raw, stats = RawBytesChannel(ID), StatsSideChannel()
    calls = step([agent(0)], side_channel=incoming), step([agent(0)])
    env, game = connect(*calls, side_channels=[raw, stats])
    raw.send_raw_data(bytearray(b"ping"))
    env.reset()
    assert game.last_input.side_channel == frame(ID.bytes_le, b"ping")
    assert raw.get_and_clear_received_messages() == [b"pong"]
    assert stats.get_and_reset_stats() == {"a": [(1.0, StatsAggregationMethod.SUM)] * 2}
    assert not stats.get_and_reset_stats()
    assert "unknown side channel 00000000-" in caplog.text
    env.step()
    assert not game.last_input.side_channel


def test_a_manager_carries_properties_from_one_channel_to_another():
    sender, receiver = FloatPropertiesChannel(), FloatPropertiesChannel()
    sender.set_property("speed", 2.0)
    data = SideChannelManager([sender]).generate_side_channel_messages()
    SideChannelManager([receiver]).process_side_channel_message(bytearray(data))
    assert receiver.get_property_dict_copy() == {"speed": 2.0}
    with pytest.raises(exception.UnityEnvironmentException, match="cut short"):
        SideChannelManager([receiver]).process_side_channel_message(data[:-1])
    with pytest.raises(exception.UnityEnvironmentException, match="same id"):
        SideChannelManager([sender, receiver])


def test_a_game_may_not_write_to_the_engine_channel():
    with pytest.raises(exception.UnityCommunicationException, match="EngineConfigurationChannel"):
        SideChannelManager([EngineConfigurationChannel()]).process_side_channel_message(
            frame(ENGINE, b"")
        )


def test_analytics_can_be_asked_for():
    channel = side_channel.DefaultTrainingAnalyticsSideChannel()
    channel.environment_initialized()
    (message,) = channel.message_queue
    assert b"communicator_objects.TrainingEnvironmentInitialized" in message
