from contextlib import ExitStack
from functools import partial

import pytest

from mlagents_envs import environment
from tests.envs.unity.fake_players import FakeConnection
from tests.envs.unity.scripted import READY, hello
from tiltyard.envs.unity.protocol import schema
from tiltyard.envs.unity.single_player import SinglePlayer


class Game(FakeConnection):
    @property
    def last_input(self):
        return self.reply(-1).unity_input.rl_input

    def reply(self, index):
        return schema.UnityMessage.FromString(self.replies[index])


@pytest.fixture
def connect(monkeypatch):
    """Gives a `UnityEnvironment`, and a game with no process that makes the given calls to it."""

    def connect(*calls, greeting=None, **arguments):
        games = []

        def launcher(launch, deliver):
            games.append(Game(launch, deliver, [greeting or hello(), READY, *calls]))
            return games[0]

        monkeypatch.setattr(environment, "SinglePlayer", partial(SinglePlayer, launcher=launcher))
        env = environment.UnityEnvironment(**arguments)
        stack.callback(lambda: env._loaded and env.close())
        return env, games[0]

    with ExitStack() as stack:
        yield connect
