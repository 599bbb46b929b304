import math

import numpy as np
import pytest

from tests.envs.playing import continuous, first_returns, play
from tiltyard.config.sections.parameters import Constant, Uniform
from tiltyard.envs.games import ball
from tiltyard.envs.local import open_local
from tiltyard.errors import ConfigError


def expert(observations, mask):
    tilt, position, velocity, _ = np.split(observations[0], 4, axis=1)
    wanted = -0.1 * position - 0.15 * velocity
    return continuous(np.clip((wanted - tilt) / ball.TURN, -1, 1))


def idle(observations, mask):
    return continuous(np.zeros((len(observations[0]), 2)))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {
            "mass": Uniform(min_value=0.5, max_value=10),
            "scale": Uniform(min_value=0.75, max_value=3),
        },
    ],
)
def test_every_start_can_be_saved(parameters):
    env = open_local("game:ball", ["agents=500"])
    env.set_parameters(parameters)
    assert first_returns(env, expert) == pytest.approx(100)


@pytest.mark.parametrize(("policy", "mean"), [(None, 3), (idle, 5)])
def test_random_and_idle_play_score_poorly(policy, mean):
    returns = first_returns(open_local("game:ball", ["agents=500"]), policy)
    assert returns.mean() == pytest.approx(mean, abs=0.5)


def test_falling_terminates_and_keeps_the_last_view():
    steps = next(steps for steps in play(open_local("game:ball"), 200, idle) if steps.ended)
    assert (steps.terminated[0], steps.reward[0]) == (True, -1)
    position = np.abs(steps.observations[0][:, 2:4]).max(axis=1)
    assert position[0] > 3
    assert position[steps.ended + steps.agent_id[0]] <= 1.5


def test_the_time_limit_truncates_and_a_reset_winds_it_back():
    env = open_local("game:ball", ["agents=2"])
    list(play(env, 10, expert))
    ends = {tick: steps for tick, steps in enumerate(play(env, 2001, expert)) if steps.ended}
    assert list(ends) == [1000, 2000]
    assert not ends[1000].terminated.any()


def test_the_ball_settles_at_the_speed_where_drag_cancels_the_slope():
    env = open_local("game:ball", ["agents=1"])
    values = {"gravity": 5.0, "mass": 2.0, "scale": 2 / ball.DRAG * 4}
    env.set_parameters({name: Constant(value=value) for name, value in values.items()})
    *_, steps = play(env, 35, idle)
    tilt, _, velocity, _ = np.split(steps.observations[0][0], 4)
    lost_per_step = 1 - math.exp(-0.4)
    assert velocity * lost_per_step == pytest.approx(5 / 7 * 5.0 * np.sin(tilt) * 0.1, rel=1e-3)


def test_an_unknown_parameter_gets_one_warning(caplog):
    env = open_local("game:ball")
    for _ in range(2):
        env.set_parameters({"wind": Constant(value=1), "mass": Constant(value=2)})
    (warning,) = caplog.messages
    assert "'wind'" in warning


def test_an_impossible_parameter_is_named():
    env = open_local("game:ball")
    env.set_parameters({"scale": Constant(value=0)})
    with pytest.raises(ConfigError, match="'scale' came out as 0"):
        env.reset()
