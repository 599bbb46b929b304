"""A GIF of the start of a game's play."""

import logging
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from PIL import Image

from tiltyard.envs.environment import Environment, Tick
from tiltyard.envs.rendering import Frame, Renders, VideoFrames
from tiltyard.errors import ConfigError, GameError, RunError
from tiltyard.runs.files import replacing
from tiltyard.specs import BehaviorSpec, SensorSpec

logger = logging.getLogger(__name__)

# Frames are held at a byte a pixel, so these keep them under 50 MB.
MOST_FRAMES = 300
LONGEST_SIDE = 400
_SMALL_SIDE = 240  # smaller pictures are enlarged
_MILLISECONDS = 20, 5000  # browsers slow down any frame that is shorter
_DECISION_SECONDS = 0.1  # in Unity, at the usual decision period


class Video:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".gif" or path.is_dir():
            raise ConfigError(f"--video writes a GIF. Name a file that ends in .gif, not {path}.")
        try:  # now, and not after all the playing
            path.parent.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise RunError(
                f"Cannot write {path}: {error.strerror}. Choose another file."
            ) from error
        self._path = path
        self._frames: list[tuple[Image.Image, int]] = []
        self._camera: _Camera | None = None

    def add_frames(self, environment: Environment, tick: Tick) -> None:
        if not (room := MOST_FRAMES - len(self._frames)):
            return
        if isinstance(environment, Renders):
            frames = environment.render()
        else:
            self._camera = self._camera or _Camera(environment.specs)
            frames = self._camera.frames(tick)
        for pixels, seconds in frames[:room]:
            picture = Image.fromarray(pixels)
            size = self._frames[0][0].size if self._frames else _fitted(*picture.size)
            enlarged = size[0] > picture.width
            picture = picture.resize(size, Image.Resampling["NEAREST" if enlarged else "BOX"])
            milliseconds = int(np.clip(round(1000 * seconds, -1), *_MILLISECONDS))
            self._frames.append((picture.quantize(method=Image.Quantize.MAXCOVERAGE), milliseconds))

    def save(self) -> None:
        if not self._frames:
            logger.warning("Nothing was played, so %s was not written.", self._path)
            return
        (first, *rest), durations = zip(*self._frames, strict=True)
        with replacing(self._path) as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
        logger.info("Wrote %s.", self._path)


def _fitted(width: int, height: int) -> tuple[int, int]:
    longest = max(width, height)
    scale = min(max(_SMALL_SIDE // longest, 1), LONGEST_SIDE / longest)
    return max(round(width * scale), 1), max(round(height * scale), 1)


class _Camera:
    """A Unity game's first camera sensor, on one agent for as long as that agent stays."""

    def __init__(self, specs: Mapping[str, BehaviorSpec]) -> None:
        cameras = [
            (name, index, sensor.shape[0] // sensor.stack)
            for name, spec in specs.items()
            for index, sensor in enumerate(spec.sensors)
            if _is_camera(sensor)
        ]
        if not cameras:
            raise GameError(
                "A Unity game is filmed through a camera sensor, and this one starts with none. "
                "Leave out --video, and use Unity's Recorder."
            )
        self._behavior, self._sensor, self._channels = cameras[0]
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
                newest = steps.observations[self._sensor][row, -self._channels :]
                if newest.dtype != np.uint8:
                    newest = np.rint(255 * np.nan_to_num(newest).clip(0, 1)).astype(np.uint8)
                pixels = newest.repeat(3 // self._channels, axis=0).transpose(1, 2, 0)
                frames.append(Frame(pixels, _DECISION_SECONDS))
                if row < steps.ended and agent not in steps.agent_id[steps.ended :]:
                    self._agent = None
        return frames


def _is_camera(sensor: SensorSpec) -> bool:
    # Only its name tells a grid sensor from a camera.
    is_picture = sensor.kind == "image" and sensor.shape[0] // sensor.stack in (1, 3)
    return is_picture and "grid" not in sensor.name.lower()
