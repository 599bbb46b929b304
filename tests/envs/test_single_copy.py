"""Games of which only one copy can be open."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import TransformObservation

import tiltyard
from tiltyard.config.loading import load_settings
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.envs.local import open_local
from tiltyard.errors import GameError

NAME = "gym:Simulator-v0"


class Simulator(gymnasium.Env):
    """Its port is not free again even after it has been closed."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Box(-np.inf, np.inf, (1,))
    holder = None
    refusal = OSError

    def __init__(self, binds="init"):
        if binds == "init":
            self.bind()

    def bind(self):
        if Simulator.holder not in (None, self):
            raise self.refusal("the port is in use")
        Simulator.holder = self

    def reset(self, *, seed=None, options=None):
        self.bind()
        return np.zeros(2, np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), 1.0, True, False, {}


gymnasium.register("Simulator-v0", Simulator)


@pytest.fixture(autouse=True)
def free_port_again():
    Simulator.holder = None


@pytest.mark.parametrize("binds", ["init", "reset"])
def test_auto_trains_the_first_copy_and_records_that(tmp_path, caplog, binds):
    flags = {"env_args": [f"binds={binds}"], "results_dir": tmp_path, "run_id": "a"}
    assert tiltyard.train(env=NAME, max_steps=20, quiet=True, **flags).finished
    assert load_settings(tmp_path / "a" / "configuration.yaml").env_settings.num_envs == 1
    assert caplog.text.count("so one copy trains") == caplog.text.count("is unbounded") == 1


def test_copies_that_were_asked_for_get_a_short_error():
    with pytest.raises(GameError, match=r"Copy 2 .*port is in use.*--num-envs 1"):
        open_local(NAME, copies=3)


def test_a_copy_that_exits_gets_the_same_error(monkeypatch):
    monkeypatch.setattr(Simulator, "refusal", SystemExit)
    with pytest.raises(GameError, match=r"Copy 2 .*SystemExit.*--num-envs 1"):
        open_local(NAME, copies=2)


def test_no_spare_is_opened_beside_the_only_copy_of_a_vector():
    made = []

    def make():
        made.append(Simulator("reset"))
        return TransformObservation(made[-1], np.copy, None)

    vector = AsyncVectorEnv([make])
    made.clear()
    GymnasiumEnvironment(vector).close()
    assert not made
