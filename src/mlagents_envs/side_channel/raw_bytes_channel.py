from tiltyard.envs.unity.side_channels import RawBytesChannel

__all__ = ["RawBytesChannel"]
