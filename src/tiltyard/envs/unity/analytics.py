"""Unity's training analytics: the messages, and the facts about a game that they need."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from tiltyard.envs.unity.protocol import schema

_MESSAGES = schema.build_messages(
    {
        "Any": "1 type_url string, 2 value bytes",
        "TrainingEnvironmentInitialized": """1 mlagents_version string,
            2 mlagents_envs_version string, 3 python_version string, 4 torch_version string,
            5 torch_device_type string, 6 num_envs int32, 7 num_environment_parameters int32,
            8 run_options string""",
        "TrainingBehaviorInitialized": """1 behavior_name string, 2 trainer_type string,
            3 extrinsic_reward_enabled bool, 4 gail_reward_enabled bool,
            5 curiosity_reward_enabled bool, 6 rnd_reward_enabled bool,
            7 behavioral_cloning_enabled bool, 8 recurrent_enabled bool, 9 visual_encoder string,
            10 num_network_layers int32, 11 num_network_hidden_units int32,
            12 trainer_threaded bool, 13 self_play_enabled bool, 14 curriculum_enabled bool,
            15 config string""",
    }
)
_Any, EnvironmentMessage, BehaviorMessage = _MESSAGES.values()


class Declaration(NamedTuple):
    """A sensor as the game declares it. A `SensorSpec` omits or reorders some of this."""

    shape: tuple[int, ...]
    dimension_properties: tuple[int, ...]
    is_png: bool


@runtime_checkable
class UnityGame(Protocol):
    """The extra methods of an `Environment` that runs Unity."""

    @property
    def package_version(self) -> str | None:
        """The version of com.unity.ml-agents, such as `3.0.0-exp.1`. None before a handshake."""

    def declarations(self, behavior: str) -> Sequence[Declaration]:
        """The declaration of each sensor in the behavior's spec."""

    def send_analytics(self, packed: bytes) -> None:
        """Give an `EnvironmentMessage` or a `BehaviorMessage`, from `pack`, to the first player."""


def pack(message: Any) -> bytes:
    """Wrap a message in the protobuf `Any` that Unity's analytics channel expects."""
    url = f"type.googleapis.com/communicator_objects.{message.DESCRIPTOR.name}"
    return bytes(_Any(type_url=url, value=message.SerializeToString()).SerializeToString())
