"""A Unity build. It takes a seed only at its launch, so each start is a new player."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.opening import require_whole_arguments
from tiltyard.envs.unity.connection.connection import Launch, LocalConnection, PlayerExit
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.errors import GameError
from tiltyard.playtesting.games.game import (
    Bounds,
    Moves,
    Outcome,
    as_actions,
    crash,
    drawn_from,
    hang,
)
from tiltyard.playtesting.games.player_log import PlayerLog
from tiltyard.specs import BehaviorSpec


class _Player(LocalConnection):
    """A player that counts as lost once it misses its deadline."""

    deadline = float("inf")
    exit: PlayerExit | None = None

    def poll_exit(self) -> PlayerExit | None:
        self.exit = super().poll_exit()
        is_late = time.monotonic() > self.deadline and not self.has_call
        return self.exit or (PlayerExit("hung", cleanly=False) if is_late else None)


class UnityGame:
    restarts_quickly = False

    def __init__(self, settings: Settings, parameters: Mapping[str, Sampler], folder: Path) -> None:
        self._settings = settings.replacing("env_settings", max_lifetime_restarts=0)
        self._parameters, self._folder = parameters, folder
        self.patience = float(settings.env_settings.timeout_wait)
        self.specs: dict[str, BehaviorSpec] = {}
        self._game: UnityEnvironment | None = None

    def declared(self, behavior: str) -> Sequence[Bounds | None]:
        return [None] * len(self.specs[behavior].sensors)

    def start(self, seed: int) -> Outcome:
        self.close()
        env, engine = self._settings.env_settings, self._settings.engine_settings
        require_whole_arguments(env)
        self._game = UnityEnvironment(
            env, engine, seed=seed, log_folder=self._folder, launcher=self._launch
        )
        self._game.set_parameters(drawn_from(self._parameters, seed))
        self._game.reset()
        return self._receive(self._game)

    def step(self, moves: Moves) -> Outcome:
        assert self._game
        self._player.deadline = time.monotonic() + self.patience
        self._game.send(as_actions(moves, self.specs))
        return self._receive(self._game)

    def close(self) -> None:
        game, self._game = self._game, None
        if game:
            game.close()

    def _launch(self, launch: Launch, deliver: Callable[[bytes], None]) -> _Player:
        self._player = _Player(launch, deliver)
        self._log = PlayerLog(self._player.log)
        return self._player

    def _receive(self, game: UnityEnvironment) -> Outcome:
        try:
            steps = game.receive().steps
        except GameClosed:  # a game may quit, as at the end of its last level
            return Outcome(None, self._log.new_errors())
        except GameError as error:
            player, tail = self._player, self._player.log_tail().strip()
            if not self.specs:
                raise
            if errors := self._log.new_errors():  # they say why it stopped
                return Outcome(None, errors)
            if player.exit:
                return Outcome(None, [crash(player.exit.event, tail)])
            if time.monotonic() > player.deadline:
                return Outcome(None, [hang(self.patience, tail)])
            return Outcome(None, [crash("stopped playing", str(error))])
        self.specs.update(game.specs)
        return Outcome(steps, self._log.new_errors())
