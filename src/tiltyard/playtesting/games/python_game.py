"""A Python game, kept in a process of its own so that it can crash or hang."""

import pickle
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.opening import GymSource
from tiltyard.envs.rendering import CannotFilm, VideoFrames
from tiltyard.envs.workers.process import Worker, WorkerLost
from tiltyard.errors import ConfigError, GameError, TiltyardError
from tiltyard.playtesting.games.game import Bounds, Moves, Outcome, crash, hang
from tiltyard.playtesting.games.host import Host
from tiltyard.specs import BehaviorSpec


class PythonGame:
    restarts_quickly = True

    def __init__(
        self,
        settings: Settings,
        source: "GymSource | None",
        parameters: Mapping[str, Sampler],
        folder: Path,
    ) -> None:
        # A script may have registered the game itself, which the new process would not know.
        registered = gymnasium.registry.get(
            str(settings.env_settings.env_path).removeprefix("gym:")
        )
        try:
            host = cloudpickle.dumps((settings, source, parameters, registered))
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise ConfigError(
                f"The game cannot be sent to a process of its own ({error}). Give a function that "
                "builds a new one each time, as in env=lambda: MyGame()."
            ) from error
        self._logs = {name: folder / f"{name}.txt" for name in ("crash_log", "hang_log")}
        self._arguments = {"host": host, **self._logs}
        self.patience = self._opening_seconds = float(settings.env_settings.timeout_wait)
        self._worker: Worker | None = None
        self._first_start: float | None = None  # how long it took
        self.specs: Mapping[str, BehaviorSpec] = {}
        self._declared: Mapping[str, Sequence[Bounds | None]] = {}

    def declared(self, behavior: str) -> Sequence[Bounds | None]:
        return self._declared.get(behavior) or [None] * len(self.specs[behavior].sensors)

    def start(self, seed: int) -> Outcome:
        began, first = time.monotonic(), self._first_start
        if self._worker is None:
            self._worker = Worker(self._arguments, self._opening_seconds, Host.__module__)
            self._describe()
        # A start may have to load what later ones reuse.
        seconds = self._opening_seconds if first is None else self.patience + 2 * first
        outcome = self._play(seconds, "start", seed)
        if first is None and outcome.steps is not None:
            self._first_start = time.monotonic() - began
            self._describe()  # a reset shows more about the sensors
        return outcome

    def step(self, moves: Moves) -> Outcome:
        return self._play(self.patience, "step", moves)

    def render(self) -> VideoFrames:
        try:
            frames: VideoFrames = self._ask(self._opening_seconds, "render")
        except WorkerLost as loss:
            raise CannotFilm(f"The game {loss} as it drew itself.") from loss
        return frames

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def _describe(self) -> None:
        try:
            self.specs, self._declared = self._ask(self._opening_seconds, "describe")
        except WorkerLost as loss:
            raise GameError(
                f"The game failed to open: it {loss}. Any traceback is above."
            ) from loss

    def _play(self, seconds: float, *request: Any) -> Outcome:
        try:
            outcome: Outcome = self._ask(seconds, *request)
        except WorkerLost as loss:
            has_hung = self._worker and self._worker.has_timed_out
            self.close()
            log = self._logs["hang_log" if has_hung else "crash_log"]
            details = log.read_text("utf-8", "replace")
            return Outcome(
                None, [hang(seconds, details) if has_hung else crash(str(loss), details)]
            )
        return outcome

    def _ask(self, seconds: float, *request: Any) -> Any:
        assert self._worker
        self._worker.timeout = seconds
        if isinstance(reply := self._worker.ask(request), TiltyardError):
            raise reply
        return reply
