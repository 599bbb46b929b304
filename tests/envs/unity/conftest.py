import os
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.envs.unity.processes import python_program
from tests.envs.unity.scripted import ScriptedPlayer
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.unity.environment import UnityEnvironment


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def build(tmp_path, monkeypatch):
    """An executable that runs `scripted_build`."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]), prepend=os.pathsep)
    return python_program(tmp_path / "game", "-m tests.envs.unity.scripted_build")


@pytest.fixture
def editor(free_port):
    """Starts an environment, and a scripted Editor that makes the given calls to it."""
    with ExitStack() as stack:

        def start(*requests, host="127.0.0.1", side_channels=(), **settings):
            env = UnityEnvironment(
                EnvSettings(**settings),
                EngineSettings(),
                seed=1,
                log_folder=None,
                side_channels=side_channels,
                editor_port=free_port,
            )
            stack.enter_context(closing(env))
            env.reset()
            return env, ScriptedPlayer(free_port, requests, host)

        yield start
