"""Pictures from the environments that can draw themselves."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tiltyard.errors import GameError

_USUAL_FPS = 30


class CannotFilm(GameError):
    """Its message gives the cause, and whoever wanted the pictures adds the advice."""


class Frame(NamedTuple):
    pixels: NDArray[np.uint8]  # [height, width, 3]
    seconds: float  # how long to show it


VideoFrames: TypeAlias = Sequence[Frame]


@runtime_checkable
class Renders(Protocol):
    def render(self) -> VideoFrames:
        """What one copy of the game looks like at the latest `Tick`."""


@runtime_checkable
class RendersAgents(Protocol):
    def render_agent(self, agent: int) -> VideoFrames:
        """What that agent's copy of the game looks like now."""

    def after_each_step(self, call: Callable[[], None]) -> None:
        """It is called before any episode restarts, so it can render how one ends."""


def render_rgb(env: Any, copy: int = 0) -> VideoFrames:
    """Render a Gymnasium or PettingZoo environment, or one copy in a `VectorEnv`."""
    if getattr(env, "render_mode", None) != "rgb_array":
        raise CannotFilm(
            "The environment cannot be filmed, since it was not made with render_mode='rgb_array'."
        )
    try:
        drawn = env.render()
    except Exception as error:  # most often, pygame or a display is missing
        raise CannotFilm(
            f"The environment failed to render ({type(error).__name__}: {error})."
        ) from error
    pixels = np.asarray(drawn[copy] if hasattr(env, "num_envs") and drawn is not None else drawn)
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        raise CannotFilm("The environment's render() gives no RGB array.")
    fps = getattr(env, "metadata", {}).get("render_fps") or _USUAL_FPS
    return [Frame(pixels[..., :3].astype(np.uint8), 1 / fps)]
