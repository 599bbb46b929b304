"""Joins the messages of several channels for the game, and hands out those that it sends."""

from collections.abc import Sequence

from mlagents_envs.exception import UnityEnvironmentException
from tiltyard.envs.unity.channel_router import UserChannels
from tiltyard.envs.unity.protocol.channel_messages import split_frames
from tiltyard.envs.unity.protocol.wire import ProtocolError
from tiltyard.envs.unity.side_channels import SideChannel
from tiltyard.errors import ConfigError


class SideChannelManager:
    def __init__(self, side_channels: Sequence[SideChannel] | None = None) -> None:
        channels = list(side_channels or ())
        # Scripts reach an environment's channels through this name.
        self._side_channels_dict = {channel.channel_id: channel for channel in channels}
        try:
            self._channels = UserChannels(channels)
        except ConfigError as error:
            raise UnityEnvironmentException(str(error)) from None

    def generate_side_channel_messages(self) -> bytes:
        return self._channels.take_queued()

    def process_side_channel_message(self, data: bytes) -> None:
        try:
            for channel_id, payload in split_frames(bytes(data)):
                self._channels.deliver(channel_id, payload)
        except ProtocolError as error:
            raise UnityEnvironmentException(
                f"The game sent a message that cannot be used: {error}. Check that both ends of "
                "the channel write and read the same values."
            ) from None
