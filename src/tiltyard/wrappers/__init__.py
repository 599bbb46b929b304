"""A Unity game as a Gymnasium or PettingZoo environment, for use with other trainers."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tiltyard.errors import GameError
from tiltyard.wrappers.single import UnityGymEnv
from tiltyard.wrappers.vector import UnityVectorEnv

if TYPE_CHECKING:
    from tiltyard.wrappers.parallel import UnityParallelEnv

__all__ = ["UnityGymEnv", "UnityParallelEnv", "UnityVectorEnv"]


def __getattr__(name: str) -> Any:
    if name != "UnityParallelEnv":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("pettingzoo") is None:
        raise GameError("PettingZoo, an optional extra, is missing. Run: pip install pettingzoo")
    from tiltyard.wrappers.parallel import UnityParallelEnv

    return UnityParallelEnv
