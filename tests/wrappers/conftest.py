import json
import shutil
import sysconfig
from contextlib import ExitStack

import pytest


@pytest.fixture
def launch(monkeypatch, pytestconfig):
    """Opens a wrapper on `tiltyard-player`, which stands in for a build."""
    monkeypatch.chdir(pytestconfig.rootpath)  # where the player finds the tests' games
    build = shutil.which("tiltyard-player", path=sysconfig.get_path("scripts"))

    def open_wrapper(wrapper, *env_args, **options):
        env = wrapper(build, env_args=env_args, **options)
        opened.callback(env.close)
        return env

    with ExitStack() as opened:
        yield open_wrapper


@pytest.fixture
def echo():
    """The player's arguments for an `Echo` game with these agents' spans."""
    games = "pettingzoo:tests.envs.pettingzoo.games"
    return lambda **spans: (games, "game=echo", f"spans={json.dumps(spans)}")
