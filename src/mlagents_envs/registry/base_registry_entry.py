"""What a script subclasses to put a game in a registry."""

from abc import ABC, abstractmethod
from typing import Any

from mlagents_envs.base_env import BaseEnv


class BaseRegistryEntry(ABC):
    def __init__(
        self, identifier: str, expected_reward: float | None, description: str | None
    ) -> None:
        self.identifier = identifier
        self.expected_reward = expected_reward
        self.description = description

    @abstractmethod
    def make(self, **kwargs: Any) -> BaseEnv: ...
