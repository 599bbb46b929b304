"""What a behavior observes and how it can act."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class SensorSpec:
    """One observation. Its rank says what it is.

    `(features,)` is a vector, `(entities, features)` a zero-padded set of entities, and
    `(channels, height, width)` an image with its top row first.
    """

    name: str
    shape: tuple[int, ...]
    # Only images may be uint8. Networks see those divided by 255.
    dtype: Literal["float32", "uint8"] = "float32"
    is_goal: bool = False
    # How many frames seem to be stacked along the first axis, oldest first. This is a hint for
    # saving memory: nothing is shared between observations before it has been compared.
    stack: int = 1
    # Networks multiply an image by this, after any division by 255. It is part of their weights'
    # meaning, so a checkpoint's wins over the game's.
    scale: float = 1.0
    # Networks normalise this vector whatever their settings say, in place of a wrapper of the game.
    # Here too, a checkpoint's wins.
    normalize: bool = False

    @property
    def kind(self) -> Literal["vector", "entities", "image"]:
        return ("vector", "entities", "image")[len(self.shape) - 1]


@dataclass(frozen=True)
class ActionSpec:
    """Some continuous values, and one choice from each discrete branch."""

    continuous: int = 0
    branches: tuple[int, ...] = ()
    # (low, high) for each continuous value. None means -1 to 1, which is what Unity expects.
    bounds: tuple[tuple[float, float], ...] | None = None

    @property
    def count(self) -> int:
        return self.continuous + len(self.branches)


@dataclass(frozen=True)
class BehaviorSpec:
    """The shape shared by all agents that one policy controls."""

    sensors: tuple[SensorSpec, ...]
    actions: ActionSpec

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        sensors = tuple(SensorSpec(**sensor) for sensor in fields["sensors"])
        return cls(sensors, ActionSpec(**fields["actions"]))
