from tiltyard.envs.unity.side_channels import IncomingMessage

__all__ = ["IncomingMessage"]
