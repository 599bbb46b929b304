"""Messages beside observations and actions. These channels work with `tiltyard.train` too."""

from mlagents_envs.side_channel.default_training_analytics_side_channel import (
    DefaultTrainingAnalyticsSideChannel,
)
from tiltyard.envs.unity.side_channels import IncomingMessage, OutgoingMessage, SideChannel

__all__ = [
    "DefaultTrainingAnalyticsSideChannel",
    "IncomingMessage",
    "OutgoingMessage",
    "SideChannel",
]
