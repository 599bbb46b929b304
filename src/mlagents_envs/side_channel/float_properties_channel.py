from tiltyard.envs.unity.side_channels import FloatPropertiesChannel

__all__ = ["FloatPropertiesChannel"]
