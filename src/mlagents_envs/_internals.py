"""Private members of Unity's classes that scripts use anyway."""

from dataclasses import dataclass
from typing import Any

from tiltyard.envs.unity.single_player import SinglePlayer


def alias(name: str) -> Any:
    """Another name for an attribute, to read or to set."""
    return property(
        lambda owner: getattr(owner, name), lambda owner, value: setattr(owner, name, value)
    )


@dataclass
class Communicator:
    """What scripts do with an environment's `_communicator`."""

    worker_id: int
    port: int
    _player: SinglePlayer

    @property
    def timeout_wait(self) -> float:
        return self._player.timeout

    @timeout_wait.setter
    def timeout_wait(self, seconds: float) -> None:
        self._player.timeout = seconds

    def close(self) -> None:
        self._player.ask_to_quit()
