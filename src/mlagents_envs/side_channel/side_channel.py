from tiltyard.envs.unity.side_channels import IncomingMessage, OutgoingMessage, SideChannel

__all__ = ["IncomingMessage", "OutgoingMessage", "SideChannel"]
