"""Unity's analytics event for a script. Nothing is sent unless the script asks."""

import platform
from uuid import UUID

import mlagents_envs
from mlagents_envs.side_channel._send_only import SendOnlyChannel
from tiltyard.envs.unity import analytics
from tiltyard.envs.unity.protocol import channel_messages


class DefaultTrainingAnalyticsSideChannel(SendOnlyChannel):
    CHANNEL_ID = UUID(bytes_le=channel_messages.ANALYTICS)

    def __init__(self) -> None:
        super().__init__(self.CHANNEL_ID)

    def environment_initialized(self) -> None:
        event = analytics.EnvironmentMessage(
            mlagents_version="Custom",
            mlagents_envs_version=mlagents_envs.__version__,
            python_version=platform.python_version(),
            torch_version="Unknown",
            torch_device_type="Unknown",
        )
        self.message_queue.append(analytics.pack(event))
