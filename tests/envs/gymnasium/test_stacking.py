import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from tests.envs.playing import play
from tiltyard.envs.gymnasium import GymnasiumEnvironment


class Noise(gymnasium.Env):
    """Shifts `fresh` new channels into the end of its picture at each step."""

    action_space = spaces.Discrete(2)

    def __init__(self, channels, fresh):
        self.observation_space = spaces.Box(0, 255, (9, 9, channels), np.uint8)
        self.fresh = fresh
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image = np.zeros(self.observation_space.shape, np.uint8)
        return self.image, {}

    def step(self, action):
        self.steps += 1
        new = self.np_random.integers(256, size=(9, 9, self.fresh), dtype=np.uint8)
        self.image = np.concatenate((self.image[..., self.fresh :], new), axis=2)
        return self.image, self.steps, False, False, {}


def sensor_of(source):
    game = GymnasiumEnvironment(source)
    game.reset()
    return game.specs["Agent"].sensors[0]


@pytest.mark.parametrize(
    ("channels", "fresh", "stack"), [(4, 1, 4), (6, 3, 2), (4, 4, 1), (4, 0, 1)]
)
def test_an_environments_own_stacking_is_found(channels, fresh, stack):
    assert sensor_of(lambda: Noise(channels, fresh)).stack == stack


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(("fresh", "stack"), [(1, 4), (4, 1)])
def test_a_vector_envs_own_stacking_is_found(mode, fresh, stack):
    vector = SyncVectorEnv([lambda: TimeLimit(Noise(4, fresh), 5)] * 2, autoreset_mode=mode)
    game = GymnasiumEnvironment(vector)
    (first,) = play(game, 1)
    assert game.specs["Agent"].sensors[0].stack == stack
    assert not first.observations[0].any()


def test_probing_opens_no_spare_and_starts_the_episode_again():
    (first,) = play(GymnasiumEnvironment(iter([Noise(4, 1)]).__next__), 1)
    assert not first.observations[0].any()


def test_the_stacking_wrapper_is_believed():
    def make():
        return TimeLimit(FrameStackObservation(gymnasium.make("CartPole-v1"), 3), 5)

    for source in make, SyncVectorEnv([make]):
        assert (sensor_of(source).shape, sensor_of(source).stack) == ((12,), 3)
