"""Observation spaces as sensors."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.envs.gymnasium.nesting import Path, is_text, leaves, name_of, pick
from tiltyard.envs.gymnasium.returns import shown, summed_up
from tiltyard.envs.gymnasium.scaling import LARGEST_CODE
from tiltyard.errors import GameError
from tiltyard.specs import SensorSpec

logger = logging.getLogger(__name__)

# By a frame's rank. Smaller arrays that are not pixels are tables of numbers, such as positions.
_SMALLEST_SIDE = {2: 20, 3: 5}
_MISFITS = (LookupError, OverflowError, TypeError, ValueError)

Observations = tuple[NDArray[Any], ...]  # [agents, *shape] for each sensor
# From a leaf's values, one per agent, to a new array: environments may reuse theirs.
Convert = Callable[[Any], NDArray[Any]]


class OutOfRange(ValueError):
    """A discrete observation has a value that its space lacks."""


class ObservationCodec:
    """One sensor for each leaf of a space. `stack` is the depth of a frame-stacking wrapper."""

    def __init__(
        self, space: spaces.Space[Any], stack: int = 1, *, normalize: bool = False
    ) -> None:
        found = dict(leaves(space, "observation"))
        texts = ", ".join(repr(name_of(path)) for path in _text_parts(space))
        if not found:
            holds = f"holds only text, at {texts}" if texts else "is empty"
            raise GameError(f"The observation space {holds}. Give the agent numbers to observe.")
        if texts:
            logger.warning("The agent cannot read text, so it does not observe %s.", texts)
        parts = [
            _sensor(name_of(path) or "observation", leaf, stack) for path, leaf in found.items()
        ]
        self.sensors = tuple(
            replace(sensor, normalize=normalize and sensor.kind == "vector") for sensor, _ in parts
        )
        self._converts = [convert for _, convert in parts]
        self.spaces = tuple(found.values())  # one for each sensor
        self._paths = list(found)
        self._space = space
        # The images whose scale only their values can tell.
        self.unscaled = [
            index
            for index, leaf in enumerate(found.values())
            if self.sensors[index].kind == "image" and _may_be_large(leaf)
        ]

    def encode(self, observations: Sequence[Any], method: str = "step()") -> Observations:
        """Convert separate observations, one for each agent, which `method` returned."""
        with suppress(*_MISFITS):
            return self._together(observations)
        # Each may fit by itself, as a number does, and an array that holds one.
        rows = []
        for observation in observations:
            with self._blaming(method, observation):
                rows.append(self._together([observation]))
        return tuple(map(np.concatenate, zip(*rows, strict=True)))

    def encode_batch(self, batch: Any, method: str = "step()") -> Observations:
        """Convert the observations of a `VectorEnv`, whose leaves have an axis of agents."""
        with self._blaming(method, batch):
            return self._convert(pick(batch, path) for path in self._paths)

    def _together(self, observations: Sequence[Any]) -> Observations:
        return self._convert(
            [pick(observation, path) for observation in observations] if path else observations
            for path in self._paths
        )

    def _convert(self, columns: Iterable[Any]) -> Observations:
        pairs = zip(self._converts, columns, strict=True)
        return tuple([convert(column) for convert, column in pairs])

    @contextmanager
    def _blaming(self, method: str, observation: Any) -> Iterator[None]:
        try:
            yield
        except _MISFITS as error:
            raise GameError(
                f"The environment's {method} returned {shown(observation)} as the observation, "
                f"which does not fit its observation_space, {self._space} ({summed_up(error)}). "
                "Correct one or the other."
            ) from error


def _text_parts(space: spaces.Space[Any], path: Path = ()) -> Iterator[Path]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _text_parts(part, (*path, key))
    elif is_text(space):
        yield path


def _may_be_large(space: spaces.Space[Any]) -> bool:
    assert isinstance(space, spaces.Box)
    return max(float(space.high.max()), -float(space.low.min())) > LARGEST_CODE


def _sensor(name: str, space: spaces.Space[Any], stack: int) -> tuple[SensorSpec, Convert]:
    if isinstance(space, spaces.Discrete):
        return _one_hot(name, np.ravel(space.n), np.ravel(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return _one_hot(name, space.nvec.ravel(), space.start.ravel())

    shape = space.shape or ()
    stacked = stack > 1 and shape[:1] == (stack,)
    frame = shape[1:] if stacked else shape
    if isinstance(space, spaces.Box):
        # Networks divide uint8 by 255, which would all but erase a board of small integers.
        pixels = space.dtype == np.uint8 and bool((space.high == 255).all())
        if pixels and len(frame) == 4 and not stacked:
            return _image(name, frame[0], frame[1:], pixels)
        if len(frame) == 3 or (len(frame) == 2 and (pixels or stacked)):
            sensor, convert = _image(name, stack if stacked else 1, frame, pixels)
            if pixels or min(sensor.shape[1:]) >= _SMALLEST_SIDE[len(frame)]:
                return sensor, convert
    return _vector(name, math.prod(shape), stack if stacked else 1)


def _vector(name: str, size: int, stack: int) -> tuple[SensorSpec, Convert]:
    def convert(values: Any) -> NDArray[np.float32]:
        return np.array(values, np.float32).reshape(len(values), size)

    return SensorSpec(name, (size,), stack=stack), convert


def _one_hot(name: str, sizes: NDArray[Any], starts: NDArray[Any]) -> tuple[SensorSpec, Convert]:
    # Each output asks one question: does component `owner` have the value `label`?
    owner = np.repeat(np.arange(len(sizes)), sizes)
    label = np.concatenate([np.arange(n) + int(s) for n, s in zip(sizes, starts, strict=True)])

    def convert(values: Any) -> NDArray[np.float32]:
        components = np.reshape(values, (len(values), len(sizes)))
        hot: NDArray[np.bool_] = components.take(owner, axis=1) == label
        if np.count_nonzero(hot) != components.size:
            raise OutOfRange(f"{name} is out of range")
        return hot.astype(np.float32)

    return SensorSpec(name, (len(label),)), convert


def _image(
    name: str, stack: int, frame: tuple[int, ...], pixels: bool
) -> tuple[SensorSpec, Convert]:
    channels_last = len(frame) == 3 and _has_channels_last(*frame)
    if len(frame) == 2:
        frame = (1, *frame)
    axes = (2, 0, 1) if channels_last else (0, 1, 2)
    channels, height, width = (frame[axis] for axis in axes)
    shape = (stack * channels, height, width)
    sensor = SensorSpec(name, shape, "uint8" if pixels else "float32", stack=stack)
    order = (0, 1, *(axis + 2 for axis in axes))

    def convert(values: Any) -> NDArray[Any]:
        frames = np.array(values, sensor.dtype).reshape(len(values), stack, *frame)
        return np.ascontiguousarray(frames.transpose(order)).reshape(len(values), *shape)

    return sensor, convert


def _has_channels_last(first: int, middle: int, last: int) -> bool:
    """A square pair of axes is the picture. Failing that, the shorter end holds the channels."""
    if first == middle:
        return True
    return middle != last and last <= first
