"""Games by name. Tiltyard downloads none, so a registry has only what a script puts in it."""

from mlagents_envs.registry.unity_env_registry import UnityEnvRegistry, default_registry

__all__ = ["UnityEnvRegistry", "default_registry"]
