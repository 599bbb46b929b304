"""Pictures of a game as it plays: its own drawings, or what a Unity agent's camera sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Environment, Tick
from tiltyard.envs.rendering import CannotFilm, Frame, Renders, VideoFrames
from tiltyard.specs import BehaviorSpec, SensorSpec

_DECISION_SECONDS = 0.1  # in Unity, at the usual decision period


class Film:
    def __init__(self) -> None:
        self._camera: _Camera | None = None

    def frames(self, environment: Environment, tick: Tick) -> VideoFrames:
        if isinstance(environment, Renders):
            return environment.render()
        self._camera = self._camera or _Camera(environment.specs)
        return self._camera.frames(tick)


@dataclass(frozen=True)
class CameraSensor:
    index: int  # among the behavior's sensors
    channels: int  # in one frame

    @classmethod
    def of(cls, spec: BehaviorSpec) -> "CameraSensor | None":
        """The behavior's first."""
        found = ((index, sensor) for index, sensor in enumerate(spec.sensors) if _is_camera(sensor))
        return next((cls(index, sensor.shape[0] // sensor.stack) for index, sensor in found), None)

    def frame(self, seen: NDArray[Any]) -> Frame:
        newest = seen[-self.channels :]
        if newest.dtype != np.uint8:
            newest = np.rint(255 * np.nan_to_num(newest).clip(0, 1)).astype(np.uint8)
        pixels = newest.repeat(3 // self.channels, axis=0).transpose(1, 2, 0)
        return Frame(pixels, _DECISION_SECONDS)


class _Camera:
    """A Unity game's first camera sensor, on one agent for as long as that agent stays."""

    def __init__(self, specs: Mapping[str, BehaviorSpec]) -> None:
        cameras = {name: found for name, spec in specs.items() if (found := CameraSensor.of(spec))}
        if not cameras:
            raise CannotFilm(
                "A Unity game is filmed through a camera sensor, and this one starts with none. "
                "Unity's Recorder can film its window."
            )
        self._behavior, self._sensor = next(iter(cameras.items()))
        self._agent: int | None = None

    def frames(self, tick: Tick) -> VideoFrames:
        if tick.lost_players:
            self._agent = None
        if (steps := tick.steps.get(self._behavior)) is None:
            return []
        frames = []
        for row, agent in enumerate(steps.agent_id.tolist()):
            if self._agent is None and row >= steps.ended:
                self._agent = agent
            if agent == self._agent:
                frames.append(self._sensor.frame(steps.observations[self._sensor.index][row]))
                if row < steps.ended and agent not in steps.agent_id[steps.ended :]:
                    self._agent = None
        return frames


def _is_camera(sensor: SensorSpec) -> bool:
    # Only its name tells a grid sensor from a camera.
    is_picture = sensor.kind == "image" and sensor.shape[0] // sensor.stack in (1, 3)
    return is_picture and "grid" not in sensor.name.lower()
