"""What a behavior observes and how it can act."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]  # [rows, choices], True where a choice is allowed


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
    # Networks normalise this sensor whatever their settings say: a vector in place of a wrapper of
    # the game, and images and entities under `auto`. Here too, a checkpoint's wins.
    normalize: bool = False

    @property
    def kind(self) -> Literal["vector", "entities", "image"]:
        return ("vector", "entities", "image")[len(self.shape) - 1]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """As encoders read it. A normalised entity ends with a 1, which tells it from padding."""
        is_flagged = self.normalize and self.kind == "entities"
        return (self.shape[0], self.shape[1] + 1) if is_flagged else self.shape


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

    @property
    def choices(self) -> int:
        return sum(self.branches)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each branch is, among all the choices side by side."""
        return [slice(*ends) for ends in pairwise(accumulate(self.branches, initial=0))]

    @cached_property
    def limits(self) -> Floats:
        """[2, continuous]: the lows, and the highs."""
        return np.array(self.bounds or [(-1, 1)] * self.continuous, np.float32).reshape(-1, 2).T

    def to_bounds(self, values: Floats) -> Floats:
        """From the range -1 to 1."""
        if not self.bounds:
            return values
        low, high = self.limits
        stretched = values * ((high - low) / 2) + (high + low) / 2
        # np.clip would spend several microseconds on its arguments.
        return np.asarray(np.minimum(np.maximum(stretched, low), high))

    def from_bounds(self, values: Floats) -> Floats:
        """To the range -1 to 1."""
        low, high = self.limits
        widths = np.where(high > low, high - low, np.float32(1))
        return np.asarray((2 * values - (high + low)) / widths)

    def allowed(self, mask: Mask | None, rows: int) -> Mask:
        """A game that sends no mask allows everything."""
        return np.ones((rows, self.choices), np.bool_) if mask is None else mask

    def best_choices(self, scores: NDArray[Any]) -> NDArray[np.int64]:
        """[rows, branches] from [rows, choices]. The first wins a tie."""
        best = np.empty((len(scores), len(self.branches)), np.int64)
        for branch, span in enumerate(self.spans):
            best[:, branch] = scores[:, span].argmax(axis=1)
        return best

    def idle(self, mask: Mask) -> tuple[Floats, NDArray[np.int64]]:
        """The middle of each range, and each branch's first allowed choice."""
        middle = self.to_bounds(np.zeros((len(mask), self.continuous), np.float32))
        return middle, self.best_choices(mask)

    def sample(self, mask: Mask, random: np.random.Generator) -> tuple[Floats, NDArray[np.int64]]:
        """Uniformly, among the allowed actions."""
        discrete = self.best_choices(random.random(mask.shape) + mask)
        low, high = self.limits
        return random.uniform(low, high, (len(mask), self.continuous)).astype(np.float32), discrete


@dataclass(frozen=True)
class BehaviorSpec:
    """The shape shared by all agents that one policy controls."""

    sensors: tuple[SensorSpec, ...]
    actions: ActionSpec

    @property
    def observed_values(self) -> int:
        return sum(math.prod(sensor.shape) for sensor in self.sensors)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
