"""Trying real games, on a machine that is said to have four cores."""

import threading
from contextlib import ExitStack, closing
from itertools import chain, islice, repeat

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tiltyard
from tests.envs.unity.fake_players import FakeConnection
from tests.envs.unity.scripted import QUIT, READY, agent, hello, step
from tiltyard.config.loading import AUTO_CONFIG, load_settings
from tiltyard.config.sections.parameters import Constant
from tiltyard.envs.local import open_local
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.sizing.copies import fit_to_game
from tiltyard.envs.sizing.vectors import VectorStandIn, has_same_vector
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.errors import ConfigError
from tiltyard.system.machine import Usage
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.start.sizing import fit_to_build

SLOW = {"env": "gym:tests.envs.faulty_games:Faulty-v0", "env_args": ["delay=0.002"]}
PPO = {"default_settings": {}}


@pytest.fixture(autouse=True)
def four_cores(monkeypatch, caplog):
    caplog.set_level("INFO", "tiltyard")
    for name in "envs.sizing.copies", "envs.sizing.players", "training.start.sizing":
        monkeypatch.setattr(f"tiltyard.{name}.usable_cores", lambda: 4)
        monkeypatch.setattr(f"tiltyard.{name}.free_memory", lambda: 10**11)
    monkeypatch.setattr("tiltyard.envs.sizing.players._ROUND_SECONDS", 0.15)


@pytest.mark.parametrize(
    ("config", "flags", "size"),
    [
        (AUTO_CONFIG, SLOW | {"collectors": 0}, (15, 3)),
        (AUTO_CONFIG, SLOW | {"seed": 1, "collectors": 0}, (16, 3)),
        (AUTO_CONFIG, SLOW | {"num_envs": 6, "collectors": 0}, (6, 3)),
        (AUTO_CONFIG, SLOW | {"env_workers": 0}, (16, 0)),
        (AUTO_CONFIG, SLOW | {"env_workers": 20}, (20, 20)),
        (AUTO_CONFIG, {"env": "gym:FrozenLake-v1"}, (16, None)),
        (PPO, SLOW, (1, None)),
        (PPO, SLOW | {"num_envs": 9}, (9, 3)),
        (PPO, {"env": "gym:CartPole-v1", "num_envs": 8}, (8, None)),
    ],
)
def test_a_python_game_is_sized_but_for_what_flags_say(config, flags, size):
    settings = load_settings(config, **flags)
    fitted, game = fit_to_game(settings, may_add_workers=True, is_seeded="seed" in flags)
    assert (fitted.env_settings.num_envs, fitted.env_settings.env_workers, game) == (*size, None)


@pytest.mark.parametrize(
    ("config", "flags", "collectors"),
    [
        (AUTO_CONFIG, SLOW, 2),
        (AUTO_CONFIG, SLOW | {"seed": 1}, 2),  # for its images, whatever its speed
        (AUTO_CONFIG, SLOW | {"collectors": 5}, 5),
        (AUTO_CONFIG, SLOW | {"env_workers": 0}, None),
        (AUTO_CONFIG, {"env": "gym:FrozenLake-v1"}, None),
        (PPO, SLOW | {"num_envs": 9}, None),
    ],
)
def test_under_auto_collectors_take_the_place_of_workers(config, flags, collectors):
    settings = load_settings(config, **flags)
    fitted, _ = fit_to_game(settings, may_add_workers=True, is_seeded="seed" in flags)
    assert fitted.env_settings.collectors == collectors
    assert not (collectors and fitted.env_settings.env_workers)


def test_a_seeded_run_repeats_and_a_resume_keeps_its_copies(tmp_path, caplog):
    def train(run_id, **flags):
        common = {"env": "gym:CartPole-v1", "seed": 1, "results_dir": tmp_path, "quiet": True}
        return tiltyard.train(AUTO_CONFIG, run_id=run_id, **common | {"max_steps": 300} | flags)

    first, second = (train(name).behaviors["CartPole-v1"] for name in "ab")
    assert caplog.text.count("16 copies of the game") == caplog.text.count("vector_entry") == 2
    assert (first.steps, first.mean_reward) == (second.steps, second.mean_reward)
    assert first.model.read_bytes() == second.model.read_bytes()
    train("a", resume=True, num_envs=3, max_steps=400)
    assert train("a", resume=True, max_steps=500).finished
    assert load_settings(tmp_path / "a" / "configuration.yaml").env_settings.num_envs == 3


def in_sync(mode, declared=None):
    def make(num_envs):
        vector = SyncVectorEnv([CartPoleEnv] * num_envs, autoreset_mode=mode)
        return vector if declared is None else Declaring(vector, declared)

    return make


class Declaring(gymnasium.vector.VectorEnv):
    def __init__(self, vector, mode):
        vars(self).update(vars(vector), step=vector.step, reset=vector.reset, autoreset_mode=mode)


def changed(wrapper, *arguments):
    return lambda num_envs: wrapper(CartPoleVectorEnv(num_envs), *arguments)


@pytest.mark.parametrize(
    ("vector", "is_same"),
    [
        *((in_sync(mode), True) for mode in AutoresetMode),
        (in_sync(AutoresetMode.SAME_STEP, declared=AutoresetMode.NEXT_STEP), False),
        (changed(gymnasium.wrappers.vector.ClipReward, 0, 0.5), False),
        (changed(gymnasium.wrappers.vector.TransformObservation, np.negative), False),
        (lambda num_envs: CartPoleVectorEnv(num_envs, max_episode_steps=5), False),
        (None, False),
    ],
)
def test_a_vector_stands_in_only_if_it_is_the_same_game(monkeypatch, vector, is_same):
    spec = gymnasium.envs.registration.EnvSpec("Pole-v0", CartPoleEnv, vector_entry_point=vector)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert has_same_vector(load_settings(env="gym:Pole-v0", seed=1)) == is_same


def test_separate_copies_take_over_when_a_parameter_is_set():
    with closing(VectorStandIn(load_settings(env="gym:CartPole-v1", num_envs=2))) as game:
        game.reset()
        game.set_parameters({"low": Constant(value=0.1), "high": Constant(value=0.1)})
        first, second = islice(RandomPlay(game), 2)
    assert (list(first.lost_players), list(second.lost_players)) == ([0], [])
    assert first.steps["CartPole-v1"].observations[0] == pytest.approx(np.full((2, 4), 0.1))


def test_the_form_can_be_asked_for():
    for mode in "sync", "vector_entry_point":
        option = f"vectorization_mode={mode}"
        assert open_local("gym:CartPole-v1", [option], copies=2).is_vectorised == (mode != "sync")
        assert not has_same_vector(load_settings(env="gym:CartPole-v1", env_args=[option]))
    with pytest.raises(ConfigError, match="must be sync or vector_entry_point"):
        open_local("gym:CartPole-v1", ["vectorization_mode=async"])


class WaitingPlayer(FakeConnection):
    """Each step takes 40 ms, while it holds `lock`."""

    lock = None

    def answer(self, reply):
        def simulate():
            with self.lock or threading.Lock():
                threading.Event().wait(0.04)
            self.call()

        self.has_call = False
        threading.Thread(target=simulate, daemon=True).start()


@pytest.fixture
def fit_build(monkeypatch):
    """It returns the fitted `env_settings`, the game that plays on, and the players still open."""

    def fit(build, flags, may_collect=False):
        def launcher(launch, deliver):
            script = chain([hello(), READY], repeat(step([agent(1)])))
            if launch.index and build == "one instance":
                script = [QUIT]
            launched.append(WaitingPlayer(launch, deliver, script))
            return launched[-1]

        def launch():
            parts = settings.env_settings, settings.engine_settings
            game = UnityEnvironment(*parts, seed=1, log_folder=None, launcher=launcher)
            return stack.enter_context(closing(game))

        lock, launched = threading.Lock() if build == "one at a time" else None, []
        monkeypatch.setattr(WaitingPlayer, "lock", lock)
        settings = load_settings(AUTO_CONFIG, env="Game", **flags)
        modes = {"may_collect": may_collect, "is_seeded": "seed" in flags}
        fitted, game = fit_to_build(settings, launch, Interrupts(), **modes)
        return fitted.env_settings, game, [x.launch.index for x in launched if x.grace is None]

    monkeypatch.setattr("tiltyard.envs.sizing.players.usage_of", lambda _: Usage(0, 10**8))
    with ExitStack() as stack:
        yield fit


@pytest.mark.parametrize(
    ("build", "flags", "players", "reason"),
    [
        ("parallel", {}, 8, "2 of the 4 are left"),
        ("one at a time", {}, 1, "8 together were only"),
        ("one instance", {}, 1, "8 did not start"),
        ("one instance", {"max_lifetime_restarts": 0}, 1, "8 did not start"),
        ("parallel", {"max_steps": 100}, 1, "too short"),
    ],
)
def test_a_build_gets_the_players_that_pay(fit_build, caplog, build, flags, players, reason):
    env, game, still_open = fit_build(build, flags, may_collect=players == 1)
    assert (env.num_envs, env.collectors, still_open) == (players, None, [*range(players)])
    game.reset()
    assert all(tick.steps for tick in islice(RandomPlay(game), 3))
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("flags", "size", "reason"),
    [
        ({"collectors": 2}, (8, 2), "2 of the 4 are left"),
        ({"num_envs": 5}, (5, 1), "as with --collectors 1"),
        ({"seed": 1}, (1, 1), "--seed"),
        ({"base_port": 6000}, (1, 1), "--base-port"),
    ],
)
def test_collectors_launch_their_own_players(fit_build, caplog, flags, size, reason):
    env, game, still_open = fit_build("parallel", flags, may_collect=True)
    assert ((env.num_envs, env.collectors), game, still_open) == (size, None, [])
    assert reason in caplog.text
