from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation

import tiltyard
from tests.envs.playing import play
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.errors import GameError

READINGS = spaces.Box(40, 60, (1,))


class Meter(gymnasium.Env):
    """Pays for saying whether the reading is in the upper half of its range."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=READINGS):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        space = self.observation_space
        self.reading = self.np_random.uniform(space.low, space.high).astype(space.dtype)
        return self.reading, {}

    def step(self, action):
        return self.reading, float(action == (self.reading.flat[0] > 50)), True, False, {}


def normalized():
    return wrappers.TimeLimit(NormalizeObservation(Meter()), 9)


def transformed(function):
    return wrappers.TransformObservation(normalized(), function, None)


def usual_recipe():
    return wrappers.TransformReward(transformed(lambda x: np.clip(x, -10, 10)), float)


class Centre(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Meter())
        self.mean, self.var, self.count = 0, 1, 0

    def observation(self, observation):
        self.count += 1
        self.mean += (observation - self.mean) / self.count
        return observation - self.mean


class Whiten(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Meter())
        self.mean, self.var, self.count = 0, 1, 0


class Tally(Whiten):
    """Nothing says what its statistics are for."""


def seen_in(source, copies=1):
    with closing(GymnasiumEnvironment(source, copies=copies)) as game:
        rows = np.concatenate([steps.observations[0] for steps in play(game, 4)])
        return game.specs["Agent"].sensors[0], rows


def pair(make):
    return SyncVectorEnv([make] * 2)


@pytest.mark.parametrize(
    "look",
    [
        lambda: seen_in(normalized, copies=2),
        lambda: seen_in(usual_recipe, copies=2),
        lambda: seen_in(Centre, copies=2),
        lambda: seen_in(lambda: wrappers.FrameStackObservation(normalized(), 2)),
        lambda: seen_in(pair(usual_recipe)),
        lambda: seen_in(wrappers.vector.NormalizeObservation(pair(Meter))),
        lambda: seen_in(AsyncVectorEnv([normalized], context="spawn")),
    ],
    ids=["copies", "clipped", "own", "stacked", "within vector", "around vector", "async"],
)
def test_the_model_gets_the_games_own_values_to_normalize(look, caplog):
    with caplog.at_level("INFO", "tiltyard"):
        sensor, rows = look()
    assert sensor.normalize
    assert 40 <= rows.min() < rows.max() <= 60
    (message,) = caplog.messages
    assert "is switched off" in message


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: wrappers.FrameStackObservation(x, 2)])
def test_a_picture_is_what_it_would_be_without_the_wrapper(wrap):
    pixels = spaces.Box(0, 255, (8, 8, 3), np.uint8)
    bare = seen_in(lambda: wrap(Meter(pixels)))
    np.testing.assert_equal(seen_in(lambda: wrap(NormalizeObservation(Meter(pixels)))), bare)


def test_the_model_plays_the_game_with_and_without_the_wrapper(tmp_path):
    fast = {"batch_size": 32, "buffer_size": 128, "learning_rate": 0.003}
    own = {"trainer_type": "ppo", "hyperparameters": fast, "max_steps": 2000}  # normalize is off
    flags = {"results_dir": str(tmp_path), "seed": 1}
    run = tiltyard.train({"default_settings": own}, env=normalized, quiet=True, **flags)
    for game in Meter, normalized:
        result = tiltyard.evaluate(run.folder, env=game, episodes=100, seed=1, quiet=True)
        assert result.scores[0].mean_reward > 0.9


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Whiten, "Whiten normalises .* cannot be switched off"),
        (lambda: transformed(np.tanh), "NormalizeObservation .* TransformObservation works on"),
        (lambda: transformed(lambda x: x.clip(-1, 1)), "TransformObservation works on"),
    ],
)
def test_a_normalizer_that_the_model_cannot_replace_is_refused(make, message):
    with pytest.raises(GameError, match=message):
        GymnasiumEnvironment(make)


@pytest.mark.parametrize(
    ("make", "start"),
    [
        (lambda: wrappers.NormalizeReward(Meter()), "NormalizeReward rescales rewards"),
        (Tally, "Tally keeps running statistics"),
    ],
)
def test_other_running_statistics_are_warned_of_once(make, start, caplog):
    assert not seen_in(make, copies=2)[0].normalize
    (warning,) = caplog.messages
    assert warning.startswith(start)


def test_frozen_statistics_are_a_part_of_the_game(caplog):
    env = NormalizeObservation(Meter())
    env.obs_rms.mean[:], env.update_running_mean = 50, False
    sensor, rows = seen_in(lambda: env)
    assert (sensor.normalize, caplog.messages) == (False, [])
    assert np.abs(rows).max() <= 10
