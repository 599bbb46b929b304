"""Gymnasium environments, single or vectorised."""

from tiltyard.envs.gymnasium.environment import GymnasiumEnvironment

__all__ = ["GymnasiumEnvironment"]
