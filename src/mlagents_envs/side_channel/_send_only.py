from mlagents_envs.exception import UnityCommunicationException
from tiltyard.envs.unity.side_channels import IncomingMessage, SideChannel


class SendOnlyChannel(SideChannel):
    """One of Unity's own channels, to which a game never writes."""

    def on_message_received(self, msg: IncomingMessage) -> None:
        raise UnityCommunicationException(
            f"The game wrote to the {type(self).__name__}, where only Python may. "
            "Give the game's own channel another id."
        )
