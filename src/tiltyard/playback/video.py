"""GIFs of a game's play."""

import logging
from collections import deque
from pathlib import Path

import numpy as np
from PIL import Image

from tiltyard.envs.environment import Environment, Tick
from tiltyard.envs.rendering import CannotFilm, VideoFrames
from tiltyard.errors import ConfigError, GameError, RunError
from tiltyard.playback.filming import Film
from tiltyard.runs.files import replacing
from tiltyard.system.paths import require_short
from tiltyard.system.scratch import temporary_file

logger = logging.getLogger(__name__)

# Frames are held at a byte a pixel, so these keep them under 50 MB.
MOST_FRAMES = 300
LONGEST_SIDE = 400
_SMALL_SIDE = 240  # smaller pictures are enlarged
_MILLISECONDS = 20, 5000  # browsers slow down any frame that is shorter


class Clip:
    """The latest frames that were added."""

    def __init__(self) -> None:
        self.frames: deque[tuple[Image.Image, int]] = deque(maxlen=MOST_FRAMES)

    def add(self, frames: VideoFrames) -> None:
        for pixels, seconds in frames:
            picture = Image.fromarray(pixels)
            size = self.frames[0][0].size if self.frames else _fitted(*picture.size)
            enlarged = size[0] > picture.width
            picture = picture.resize(size, Image.Resampling["NEAREST" if enlarged else "BOX"])
            milliseconds = int(np.clip(round(1000 * seconds, -1), *_MILLISECONDS))
            self.frames.append((picture.quantize(method=Image.Quantize.MAXCOVERAGE), milliseconds))

    def save(self, path: Path) -> None:
        (first, *rest), durations = zip(*self.frames, strict=True)
        with replacing(path) as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


class Video:
    """The start of a game's play."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".gif" or path.is_dir():
            raise ConfigError(f"--video writes a GIF. Name a file that ends in .gif, not {path}.")
        require_writable(path, path.parent)
        self._path, self._clip, self._film = path, Clip(), Film()

    def add_frames(self, environment: Environment, tick: Tick) -> None:
        if not (room := MOST_FRAMES - len(self._clip.frames)):
            return
        try:
            self._clip.add(self._film.frames(environment, tick)[:room])
        except CannotFilm as error:
            raise GameError(f"{error} Put that right, or leave out --video.") from error

    def watch(self, played: object, game: Environment, tick: Tick, actions: object) -> None:
        self.add_frames(game, tick)

    def save(self) -> None:
        if not self._clip.frames:
            logger.warning("Nothing was played, so %s was not written.", self._path)
            return
        self._clip.save(self._path)
        logger.info("Wrote %s.", self._path)


def require_writable(path: Path, folder: Path) -> None:
    """Now, and not after all the playing."""
    try:
        temporary_file(folder).close()
    except OSError as error:
        require_short(path)
        raise RunError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def _fitted(width: int, height: int) -> tuple[int, int]:
    longest = max(width, height)
    scale = min(max(_SMALL_SIDE // longest, 1), LONGEST_SIDE / longest)
    return max(round(width * scale), 1), max(round(height * scale), 1)
