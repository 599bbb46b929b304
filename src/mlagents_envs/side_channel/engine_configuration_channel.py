"""How Unity runs: its speed, quality and window."""

from typing import NamedTuple
from uuid import UUID

from mlagents_envs.exception import UnitySideChannelException
from mlagents_envs.side_channel._send_only import SendOnlyChannel
from tiltyard.envs.unity.protocol import channel_messages


class EngineConfig(NamedTuple):
    """None leaves a setting as it is."""

    width: int | None
    height: int | None
    quality_level: int | None
    time_scale: float | None
    target_frame_rate: int | None
    capture_frame_rate: int | None

    @staticmethod
    def default_config() -> "EngineConfig":
        return EngineConfig(
            width=80,
            height=80,
            quality_level=1,
            time_scale=20.0,
            target_frame_rate=-1,
            capture_frame_rate=60,
        )


class EngineConfigurationChannel(SendOnlyChannel):
    def __init__(self) -> None:
        super().__init__(UUID(bytes_le=channel_messages.ENGINE))

    def set_configuration_parameters(
        self,
        width: int | None = None,
        height: int | None = None,
        quality_level: int | None = None,
        time_scale: float | None = None,
        target_frame_rate: int | None = None,
        capture_frame_rate: int | None = None,
    ) -> None:
        """Change the settings that are given, with the next `step` or `reset`."""
        if (width is None) != (height is None):
            raise UnitySideChannelException("Give both width and height, or neither.")
        self.message_queue += channel_messages.engine_payloads(
            width, height, quality_level, time_scale, target_frame_rate, capture_frame_rate
        )

    def set_configuration(self, config: EngineConfig) -> None:
        self.set_configuration_parameters(*config)
