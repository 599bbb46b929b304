"""The process in which a Python game plays. It loads no torch, so that it restarts quickly."""

import faulthandler
import logging
import pickle
import random
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.gymnasium.actions import UNBOUNDED
from tiltyard.envs.gymnasium.observations import OutOfRange
from tiltyard.envs.gymnasium.returns import game_frames, summed_up
from tiltyard.envs.opening import GymSource, open_environment
from tiltyard.envs.rendering import VideoFrames
from tiltyard.envs.workers.channel import Channel, open_memory
from tiltyard.errors import TiltyardError
from tiltyard.playtesting.games.game import (
    Bounds,
    Fault,
    Moves,
    Outcome,
    as_actions,
    drawn_from,
    error,
)
from tiltyard.specs import BehaviorSpec
from tiltyard.system.children import pipes_to_parent

_WATCH_SECONDS = 0.25


class Host:
    """Plays a Python game in this process, and turns its exceptions into faults."""

    def __init__(
        self,
        settings: Settings,
        source: "GymSource | None",
        parameters: Mapping[str, Sampler],
        registered: EnvSpec | None,
    ) -> None:
        if registered:
            gymnasium.registry.setdefault(registered.id, registered)
        self._settings, self._source, self._parameters = settings, source, parameters
        self._game: Any = self._open(0)
        self._has_raised = False

    def describe(self) -> tuple[dict[str, BehaviorSpec], dict[str, list[Bounds | None]]]:
        spaces = getattr(self._game, "sensor_spaces", {})
        return dict(self._game.specs), {k: list(map(_bounds, each)) for k, each in spaces.items()}

    def start(self, seed: int) -> Outcome:
        if self._has_raised or not hasattr(self._game, "reseed"):
            self.close()
            self._game, self._has_raised = self._open(seed), False
        if hasattr(self._game, "reseed"):
            self._game.reseed(seed)
        _seed_globally(seed)
        self._game.set_parameters(drawn_from(self._parameters, seed))
        return self._attempt(self._game.reset)

    def step(self, moves: Moves) -> Outcome:
        return self._attempt(self._game.send, as_actions(moves, self._game.specs))

    def render(self) -> VideoFrames:
        return list(self._game.render())

    def close(self) -> None:
        with suppress(Exception):  # a game that has broken down may not close either
            self._game.close()

    def _open(self, seed: int) -> Environment:
        _seed_globally(0)  # whatever a game draws as it is built is then the same in a replay
        settings = self._settings.replacing("env_settings", seed=seed)
        return open_environment(settings, None, (), self._source)

    def _attempt(self, action: Callable[..., None], *arguments: Any) -> Outcome:
        try:
            action(*arguments)
            return Outcome(self._game.receive().steps)
        except (Exception, SystemExit) as raised:
            self._has_raised = True
            return Outcome(None, [_fault(raised)])


def _seed_globally(seed: int) -> None:
    """Many games draw from these, whatever seed their reset is given."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _bounds(space: gymnasium.Space[Any]) -> Bounds | None:
    if not isinstance(space, gymnasium.spaces.Box):
        return None
    bounds = np.array([space.low.ravel(), space.high.ravel()], np.float64)
    return np.where(abs(bounds) < UNBOUNDED, bounds, [[-np.inf], [np.inf]])


def _fault(raised: BaseException) -> Fault:
    details = "".join(traceback.format_exception(raised))
    if isinstance(raised.__cause__, OutOfRange):
        return Fault(str(raised.__cause__), str(raised), details, "out_of_bounds")
    frames = game_frames(raised)
    place = f"{Path(frames[-1][0].f_code.co_filename).name}, line {frames[-1][1]}" if frames else ""
    return error(
        str(raised) if isinstance(raised, TiltyardError) else summed_up(raised), place, details
    )


class _HangWatch:
    """Writes down where a slow request is, since the parent can only kill the process."""

    def __init__(self, log: IO[str]) -> None:
        self.request: object = None
        self._log, self._thread = log, threading.get_ident()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            before = self.request
            time.sleep(_WATCH_SECONDS)
            self._log.seek(0)
            if before is not None and before is self.request:
                traceback.print_stack(sys._current_frames()[self._thread], file=self._log)
            self._log.truncate()


def _serve(channel: Channel) -> None:
    """Each request names a method of `Host`, and its arguments."""
    arguments, handle = channel.receive()
    channel.memory = open_memory(handle)
    logging.getLogger("tiltyard").setLevel(logging.ERROR)  # or each opening would warn again
    warnings.filterwarnings("ignore", ".*render_mode")  # a game need not be able to draw
    faulthandler.enable(arguments["crash_log"].open("w"), all_threads=False)
    watch = _HangWatch(arguments["hang_log"].open("w", encoding="utf-8"))
    request: Sequence[Any] = channel.receive()
    try:
        with closing(Host(*pickle.loads(arguments["host"]))) as host:
            while True:
                watch.request = request
                channel.send(getattr(host, request[0])(*request[1:]))
                watch.request = None
                request = channel.receive()
    except TiltyardError as refusal:
        channel.send(refusal)


def main() -> None:
    with suppress(EOFError, BrokenPipeError):
        _serve(Channel(*pipes_to_parent()))
