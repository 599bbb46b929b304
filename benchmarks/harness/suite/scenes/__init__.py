"""Flat NumPy games with the sensors, actions and rewards of Unity's example scenes."""

from tiltyard.envs.games.catalog import GAMES

from .hallway import Hallway
from .push_block import PushBlock
from .pyramids import Pyramids
from .soccer import SoccerOnes, SoccerTwos

SCENES = {
    "pushblock": PushBlock,
    "hallway": Hallway,
    "pyramids": Pyramids,
    "soccer": SoccerTwos,
    "soccer1v1": SoccerOnes,
}


def register() -> None:
    """Let this process open each scene as `game:NAME`."""
    GAMES.update(SCENES)
