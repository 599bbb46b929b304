"""Playing a run's newest weights at normal speed, in a copy of its game."""

import logging
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.policy import AnyPolicy, Decision
from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import Environment, GameClosed, Tick
from tiltyard.envs.opening import GymSource
from tiltyard.envs.rendering import CannotFilm, Frame
from tiltyard.errors import ConfigError, TiltyardError
from tiltyard.live.pages import Screen
from tiltyard.playback.filming import Film
from tiltyard.playback.lookup import run_models
from tiltyard.playback.models import Model, Models
from tiltyard.playback.playing import play
from tiltyard.playback.samples import Sample
from tiltyard.playback.setup import PlaySetup
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.measures import configuration_of
from tiltyard.runs.steering.state import is_running, read_state
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

_REFRESH_SECONDS, _RECENT_EPISODES = 2.0, 10
_TICK_SECONDS, _UNITY_TICK_SECONDS = 1 / 30, 1 / 200  # Unity keeps its own time
# One copy that a person can watch. Closing its window must not bring it back.
_FOR_WATCHING = {
    **{"num_envs": 1, "num_areas": 1, "max_lifetime_restarts": 0, "width": 960, "height": 540},
    **{"time_scale": 1, "capture_frame_rate": 0, "target_frame_rate": 60, "no_graphics": False},
}


class Player:
    def __init__(
        self,
        run: RunFolder,
        screen: Screen,
        env: "str | GymSource | None",
        flags: Mapping[str, Any],
        *,
        editor: bool,
    ) -> None:
        self._run, self._screen, self._env, self._editor = run, screen, env, editor
        self._flags = _FOR_WATCHING | {k: v for k, v in flags.items() if v is not None}
        self._models: Models | None = None
        self._session: object = None  # of training, which the models come from
        self._film: Film | None = Film()
        self._samples: dict[str, Sample] = {}
        self._due = 0.0  # the time for the next frame

    def play(self) -> None:
        """Until Ctrl-C, or until the user closes the game.

        The game starts afresh if the run is resumed or replaced. If it fails, it waits for that.
        """
        is_done = threading.Event()
        threading.Thread(target=self._follow, args=[is_done], name="weights", daemon=True).start()
        try:
            while True:
                while (models := self._models) is None:
                    time.sleep(_TICK_SECONDS)
                session, self._film, self._samples = self._session, Film(), {}
                try:
                    self._play(models, session)
                    self._screen.clear("Waiting for the run's weights.")
                    continue
                except GameClosed as reason:
                    return self._give_up(str(reason))
                except TiltyardError as error:
                    self._give_up(str(error))
                except (Exception, SystemExit) as error:  # from a game that is written in Python
                    logger.warning("%s", traceback.format_exc().rstrip())
                    self._give_up(f"The game failed with {error!r}.")
                while self._session == session:
                    time.sleep(_TICK_SECONDS)
        finally:
            is_done.set()

    def _give_up(self, reason: str) -> None:
        logger.warning("%s The page goes on without the game.", reason)
        self._screen.clear(reason)

    def _follow(self, is_done: threading.Event) -> None:
        """On a thread, since a trainer may be slow to answer."""
        seen: object = object()
        while not is_done.is_set():
            state, settings = read_state(self._run.logs), configuration_of(self._run)
            # Under --force, the new run's settings come only with its first update.
            session = state and state.started, settings.get("env_settings")
            if session != self._session:
                self._models, self._session, seen = None, session, object()
            if (now := state and state.written) != seen:
                try:
                    self._models, seen = run_models(self._run, quiet=True), now
                except (TiltyardError, OSError) as error:
                    if self._models is None:
                        self._screen.clear(str(error))
            is_done.wait(_REFRESH_SECONDS)

    def _play(self, models: Models, session: object) -> None:
        """Until another session of training begins, or `auto` adds or drops a memory."""
        setup = PlaySetup(
            self._run, self._env, self._flags, editor=self._editor, deterministic=False
        )
        if not (setup.settings.env_settings.env_path or self._editor) and is_running(
            self._run.logs
        ):
            raise ConfigError("The run is training in the Editor. To watch it, add --env BUILD.")
        is_unity, policies = setup.time_scale is not None, dict[str, _Newest]()

        def policy_for(name: str, spec: BehaviorSpec) -> AnyPolicy:
            policies[name] = _Newest(setup.policies(models, game).policy(name, spec))
            return policies[name]

        with ExitStack() as stack:
            self._screen.note = "Starting the game."
            try:
                game = stack.enter_context(setup.opened(rendering=True))
            except ConfigError:  # perhaps it only has no render_mode
                game = stack.enter_context(setup.opened())
            models, lessons = self._announced(models), setup.last_lessons()
            self._screen.note = ""
            for tick, _ in play(game, policy_for):
                self._tally(tick)
                self._show(self._frames(game, tick, is_unity), is_unity)
                if (newer := self._models) is None or self._session != session:
                    return
                if newer is not models:
                    models = self._announced(newer)
                    for name, newest in policies.items():
                        newest.policy = setup.policies(models, game).policy(name, game.specs[name])
                        if newest.policy.memory_size != newest.memory_size:
                            return
                    with suppress(ConfigError):  # its settings are being replaced
                        if (latest := setup.last_lessons()) != lessons:
                            game.set_parameters(lessons := latest)

    def _announced(self, models: Models) -> Models:
        model = (
            models.models
            if isinstance(models.models, Model)
            else next(iter(models.models.values()))
        )
        self._screen.weights = model.path.name
        if isinstance(model.content, Checkpoint):
            self._screen.weights = f"the weights of step {model.content.step:,}"
        logger.debug("Playing %s.", self._screen.weights)
        return models

    def _frames(self, game: Environment, tick: Tick, is_unity: bool) -> Sequence[Frame]:
        try:
            return self._film.frames(game, tick) if self._film else ()
        except CannotFilm as error:
            self._film = None
            self._screen.note = "It plays in the game's own window." if is_unity else str(error)
            return ()

    def _show(self, frames: Sequence[Frame], is_unity: bool) -> None:
        for frame in frames:
            self._screen.pixels = frame.pixels
            self._wait(_UNITY_TICK_SECONDS if is_unity else frame.seconds)
        if not frames:
            self._wait(_UNITY_TICK_SECONDS if is_unity else _TICK_SECONDS)

    def _wait(self, seconds: float) -> None:
        self._due = max(self._due + seconds, now := time.monotonic())
        time.sleep(self._due - now)

    def _tally(self, tick: Tick) -> None:
        for name, steps in tick.steps.items():
            sample = self._samples.setdefault(name, Sample(name, 2**62, 2**62))
            sample.add(steps)
            del sample.finished[:-_RECENT_EPISODES]
            if steps.ended and sample.finished:
                mean = fmean(each.reward for each in sample.finished)
                self._screen.rewards = self._screen.rewards | {name: mean}


class _Newest:
    """Its agents keep their memories when the weights change."""

    def __init__(self, policy: AnyPolicy) -> None:
        self.policy, self.memory_size = policy, policy.memory_size

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision:
        return self.policy.act(observations, mask, memory)
