"""Opening one copy of a run's game for play-testing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tiltyard.config.game_names import is_unity
from tiltyard.envs.local import rendering_options
from tiltyard.errors import ConfigError
from tiltyard.playback.setup import PlaySetup
from tiltyard.playtesting.games.game import Game
from tiltyard.system.scratch import Scratch


@contextmanager
def opened(setup: PlaySetup, *, rendering: bool = False) -> Iterator[Game]:
    env = setup.settings.env_settings
    if env.env_path is None:
        raise ConfigError(
            "Play-testing restarts the game and reads its log, which it cannot do in the Editor. "
            "Name a build with --env."
        )
    added = rendering_options(env.env_path) if rendering else ()
    changes = {"num_envs": 1, "env_workers": 0, "env_args": (*(env.env_args or ()), *added)}
    with ExitStack() as cleanup:
        cleanup.callback((scratch := Scratch()).remove)
        game: Game
        if is_unity(env.env_path):  # each kind is slow to import
            from tiltyard.playtesting.games.unity_game import UnityGame

            settings = setup.settings.replacing("env_settings", **changes)
            game = UnityGame(settings, setup.last_lessons(), scratch.path)
        else:
            from tiltyard.playtesting.games.python_game import PythonGame

            settings = setup.settings.replacing("env_settings", num_areas=1, **changes)
            game = PythonGame(settings, setup.source, setup.last_lessons(), scratch.path)
        cleanup.callback(game.close)
        yield game
