from tiltyard.envs.unity.side_channels import OutgoingMessage

__all__ = ["OutgoingMessage"]
