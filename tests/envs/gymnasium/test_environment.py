from collections import defaultdict
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation

from tests.envs.playing import continuous, discrete, first_returns, play
from tiltyard.config.sections.parameters import Uniform
from tiltyard.envs.environment import Actions
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.envs.local import open_local
from tiltyard.errors import ConfigError, GameError

MODES = [None, *AutoresetMode]  # None stands for a factory


class Counter(gymnasium.Env):
    """Shows (episode, step, last action, length), in one array that it keeps overwriting."""

    observation_space = spaces.Box(-99, 99, (4,))
    action_space = spaces.Discrete(9)

    def __init__(self, length=3, terminated=False, truncated=True):
        self.state = np.array([-1, 0, 0, length], np.float32)
        self.flags = terminated, truncated
        self.options = []
        self.closes = 0

    def reset(self, *, seed=None, options=None):
        self.options.append(options)
        self.state[:3] = self.state[0] + 1, 0, 0
        return self.state, self.info()

    def step(self, action):
        self.state[1:3] = self.state[1] + 1, action
        flags = self.flags if self.state[1] == self.state[3] else (False, False)
        return self.state, float(self.state[1]), *flags, self.info()

    def info(self):
        # Odd steps give no mask.
        return {} if self.state[1] % 2 else {"action_mask": np.arange(9) != self.state[1]}

    def close(self):
        self.closes += 1


def wrap(envs, mode):
    if mode is None:
        return GymnasiumEnvironment(iter(envs).__next__, copies=len(envs))
    if mode is AutoresetMode.SAME_STEP:
        # Gymnasium itself loses a reused array here: it resets without copying `final_obs`.
        envs = [TransformObservation(env, np.copy, None) for env in envs]
    makers = [lambda env=env: env for env in envs]
    return GymnasiumEnvironment(SyncVectorEnv(makers, autoreset_mode=mode, copy=False))


def check_counting(env, lengths, terminated):
    def policy(observations, mask):
        _, step, _, length = observations[0].T
        allowed = np.ones((len(step), 9), bool) if mask is None else mask
        assert [np.flatnonzero(~row).tolist() for row in allowed] == [
            [] if count % 2 else [count] for count in step
        ]
        return discrete(step + length)

    rows = defaultdict(list)
    for steps in list(play(env, 12, policy)):
        for row, agent in enumerate(steps.agent_id):
            seen = steps.observations[0][row, :3]
            rows[agent].append((*seen, steps.reward[row], row < steps.ended, steps.terminated[row]))
    for agent, length in enumerate(lengths):
        expected = [
            (episode, step, step and step - 1 + length, step, last, last and terminated)
            for episode in range(3)
            for step in range(length + 1)
            for last in [step == length]
        ]
        assert rows[agent][: len(expected)] == expected


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", [(False, True), (True, False), (True, True)])
@pytest.mark.parametrize("lengths", [(3,), (3, 2, 1)])
def test_no_transition_crosses_a_reset(mode, flags, lengths):
    check_counting(wrap([Counter(length, *flags) for length in lengths], mode), lengths, flags[0])


def test_environments_in_other_processes():
    vector = AsyncVectorEnv([partial(Counter, 3), partial(Counter, 2)], context="spawn")
    with closing(GymnasiumEnvironment(vector)) as env:
        check_counting(env, (3, 2), terminated=False)


@pytest.mark.parametrize("mode", MODES)
def test_a_reset_just_after_an_end_restarts_everyone(mode):
    env = wrap([Counter(3), Counter(2)], mode)
    list(play(env, 2))
    assert [steps.observations[0][:, 1].tolist() for steps in play(env, 2)] == [[0, 0], [1, 1]]


@pytest.mark.parametrize("mode", [None, AutoresetMode.DISABLED])
def test_each_episode_draws_its_own_reset_options(mode):
    counters = [Counter(), Counter()]
    env = wrap(counters, mode)
    env.set_parameters({"wind": Uniform(min_value=2, max_value=3)})
    list(play(env, 7))
    winds = [options["wind"] for counter in counters for options in counter.options[-3:]]
    assert len(set(winds)) == 6
    assert all(2 <= wind <= 3 for wind in winds)


def test_no_parameters_means_no_options():
    counter = Counter()
    list(play(wrap([counter], None), 4))
    assert counter.options == [None, None]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_parameters_that_cannot_arrive_are_refused(mode):
    env = wrap([Counter()], mode)
    env.set_parameters({})
    with pytest.raises(ConfigError, match="DISABLED"):
        env.set_parameters({"wind": Uniform()})


@pytest.mark.parametrize("mode", MODES)
def test_closing_twice_closes_once(mode):
    counter = Counter()
    env = wrap([counter], mode)
    env.close()
    env.close()
    assert counter.closes == 1


def test_a_factory_must_make_new_environments():
    counter = Counter()
    with pytest.raises(GameError, match="new gymnasium"):
        GymnasiumEnvironment(lambda: counter, copies=2)
    assert counter.closes == 1
    with pytest.raises(ConfigError, match="lambda"):
        GymnasiumEnvironment(counter)


def test_a_seeded_run_matches_gymnasium_itself():
    plain = gymnasium.make("Pendulum-v1")
    expected = [plain.reset(seed=5)[0], *(plain.step(np.float32([2]))[0] for _ in range(9))]
    env = open_local("gym:Pendulum-v1", seed=5)
    history = play(env, 10, lambda *_: continuous([[2]]))
    np.testing.assert_array_equal([steps.observations[0][0] for steps in history], expected)
    assert env.specs["Pendulum-v1"].actions.bounds == ((-2, 2),)


def test_a_natively_vectorised_environment():
    vector = gymnasium.make_vec("CartPole-v1", 500, vectorization_mode="vector_entry_point")
    assert first_returns(GymnasiumEnvironment(vector)).mean() == pytest.approx(22, abs=2)


def test_ids_become_file_names_and_missing_packages_are_short_errors(monkeypatch):
    for name, entry_point in {"Lab/Count-v0": Counter, "Absent-v0": "no_such_engine:Env"}.items():
        spec = gymnasium.envs.registration.EnvSpec(name, entry_point)
        monkeypatch.setitem(gymnasium.registry, name, spec)
    assert list(open_local("gym:Lab/Count-v0").specs) == ["Lab_Count-v0"]
    with pytest.raises(GameError, match=r"not installed.*no_such_engine"):
        open_local("gym:Absent-v0")


def test_the_robot_needs_both_of_its_sensors():
    def expert(observations, mask):
        seen = dict(zip(names, observations, strict=True))
        green = seen["camera"][:, 1, 10, 10, None] // 255
        return Actions(np.float32(2.0 * green - 1 - seen["arm/joints"]), green.astype(np.int64))

    env = open_local("gym:tests.envs.robot:Robot-v0", copies=100)
    names = [sensor.name for sensor in env.specs["Robot-v0"].sensors]
    assert first_returns(env, expert) == pytest.approx(1)
    assert first_returns(env).mean() == pytest.approx(0.43, abs=0.04)


class Arcade(SyncVectorEnv):
    """Like ALE's own VectorEnv, it has int32 seeds and a batch_size."""

    def __init__(self, batch_size=4):
        super().__init__([lambda: gymnasium.make("CartPole-v1")] * 4)
        self.batch_size = batch_size

    def reset(self, *, seed=None, options=None):
        self.seeds = np.array(list(range(seed, seed + self.num_envs)), np.int32)
        return super().reset(seed=seed, options=options)


def test_the_seeds_of_a_vector_env_fit_in_an_int32_and_differ():
    seeds = set()
    for seed in 5, 2**29 - 1, 2**29, 2**31 - 1:
        GymnasiumEnvironment(arcade := Arcade(), seed=seed).reset()
        seeds.add(tuple(arcade.seeds))
    assert len(seeds) == 4
    assert (20, 21, 22, 23) in seeds


def test_an_asynchronous_vector_env_is_refused():
    with pytest.raises(ConfigError, match=r"Arcade is in asynchronous mode.* without batch_size"):
        GymnasiumEnvironment(Arcade(batch_size=2))
