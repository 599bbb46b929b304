"""Players with no process and no socket, which reach the environment through its `launcher`."""

import tracemalloc
from collections import deque
from contextlib import contextmanager

import numpy as np

from tests.envs.unity.scripted import QUIT
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.environment import Actions
from tiltyard.envs.unity.environment import UnityEnvironment


class FakeConnection:
    """Makes its calls in order, and then quits. A call of None waits for `call`."""

    def __init__(self, launch, deliver, requests):
        self.launch, self.deliver, self._requests = launch, deliver, iter(requests)
        self.has_call, self.end, self.grace = False, None, None
        self.launched_at = 0.0
        self.replies = deque(maxlen=10)
        self.call()

    def call(self):
        if (request := next(self._requests, QUIT)) is not None:
            self.has_call = True
            self.deliver(request)

    def answer(self, reply):
        self.has_call = False
        self.replies.append(reply)
        self.call()

    def poll_exit(self):
        return self.end

    def ask_to_quit(self):
        pass

    def close(self, grace):
        self.grace = grace

    def log_tail(self):
        return "\nthe log"


@contextmanager
def fake_unity(*scripts, side_channels=(), **settings):
    """An environment whose launches take the scripts in turn, and the connections made so far."""
    connections, scripts = [], iter(scripts)

    def launcher(launch, deliver):
        connections.append(FakeConnection(launch, deliver, next(scripts)))
        return connections[-1]

    env = UnityEnvironment(
        EnvSettings(**{"env_path": "elsewhere/Game", "max_lifetime_restarts": 0} | settings),
        EngineSettings(),
        seed=1,
        log_folder=None,
        side_channels=side_channels,
        launcher=launcher,
    )
    try:
        yield env, connections
    finally:
        env.close()


def play_a_step(env):
    tick, actions = env.receive(), {}
    for name, steps in tick.steps.items():
        rows, spec = len(steps) - steps.ended, env.specs[name].actions
        actions[name] = Actions(
            np.zeros((rows, spec.continuous), np.float32),
            np.zeros((rows, len(spec.branches)), np.int64),
        )
    env.send(actions)
    return tick


@contextmanager
def memory_cap(most):
    """Fails if Python and NumPy together ask for more bytes, even ones that they never touch."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()
