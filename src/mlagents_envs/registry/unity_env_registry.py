"""A registry of games."""

from mlagents_envs import _PASS_A_BUILD
from mlagents_envs.exception import UnityEnvironmentException
from mlagents_envs.registry.base_registry_entry import BaseRegistryEntry


class UnityEnvRegistry(dict[str, BaseRegistryEntry]):
    def register(self, new_entry: BaseRegistryEntry) -> None:
        self[new_entry.identifier] = new_entry

    def register_from_yaml(self, path_to_yaml: str) -> None:
        raise UnityEnvironmentException(f"{path_to_yaml} lists games to download. {_PASS_A_BUILD}")

    def __missing__(self, identifier: str) -> BaseRegistryEntry:
        raise KeyError(f"The registry has no game {identifier}. {_PASS_A_BUILD}")


default_registry = UnityEnvRegistry()
