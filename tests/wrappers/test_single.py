import subprocess
import sys

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from tiltyard.errors import TiltyardError
from tiltyard.wrappers import UnityGymEnv

ACTION = {"continuous": [0.5, -3], "discrete": [2, 1]}


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")
def test_it_passes_gymnasiums_check(launch):
    env = launch(UnityGymEnv, "game:ball", "agents=1")
    assert env.action_space == spaces.Box(-1, 1, (2,))
    check_env(env)


def test_a_seed_repeats_episodes_whether_or_not_it_relaunches(launch):
    env = launch(UnityGymEnv, "game:grid", "agents=1", seed=5)

    def episodes(seed):
        first, info = env.reset(seed=seed)
        assert first in env.observation_space
        return first, env.step(info["action_mask"].argmax()), env.reset()

    first = episodes(5)
    np.testing.assert_equal(episodes(5), first)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(episodes(6), first)


@pytest.mark.parametrize("terminates", [True, False])
def test_an_episode_beside_another_behavior(launch, echo, terminates):
    game = echo(red_0=[0, 9, True], blue_0=[1, 3, terminates])
    env = launch(UnityGymEnv, *game, behavior="blue", parameters={"level": 7})
    seen, info = env.reset()
    assert seen["clock"].tolist() == [1, 1, 7]
    assert [each.tolist() for each in info["action_mask"]["discrete"]] == [[1, 0, 1], [1] * 4]
    for wrong in (3, {**ACTION, "discrete": [3, 0]}, {**ACTION, "continuous": [np.nan, 0]}):
        with pytest.raises(TiltyardError, match="does not fit"):
            env.step(wrong)

    seen, *outcome, _ = env.step(ACTION)
    assert (seen["echo"].tolist(), outcome) == ([0.5, -1, 2, 1], [21, False, False])
    seen, *outcome, _ = env.step(ACTION)
    assert (seen["clock"][0], outcome) == (3, [31, terminates, not terminates])
    with pytest.raises(ResetNeeded):
        env.step(ACTION)
    assert env.reset(options={"level": 8})[0]["clock"].tolist() == [1, 1, 8]


def test_a_refused_game_is_not_left_running(launch, echo):
    before = psutil.Process().children()
    with pytest.raises(TiltyardError, match="more than one agent"):
        launch(UnityGymEnv, "game:ball")
    with pytest.raises(TiltyardError, match="behaviors red, blue"):
        launch(UnityGymEnv, *echo(red_0=[0, 2, True], blue_0=[0, 2, True]))
    assert psutil.Process().children() == before


def test_a_crash_is_an_error(launch):
    before = psutil.Process().children()
    env = launch(UnityGymEnv, "game:ball", "agents=1")
    env.reset()
    new = set(psutil.Process().children()).difference(before)
    (player,) = (each for each in new if "--mlagents-port" in each.cmdline())
    player.kill()
    with pytest.raises(TiltyardError, match="exited"):
        env.step([0, 0])
    with pytest.raises(TiltyardError, match="has closed"):
        env.reset()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"time_scale": "fast"}, "time_scale='fast'"), ({"parameters": {"mass": "x"}}, "'mass'")],
)
def test_bad_options_are_explained(launch, options, message):
    with pytest.raises(TiltyardError, match=message):
        launch(UnityGymEnv, "game:ball", **options)


def test_importing_loads_no_torch_and_pettingzoo_only_on_demand():
    script = (
        "import sys, tiltyard.wrappers as wrappers; assert 'pettingzoo' not in sys.modules;"
        "wrappers.UnityParallelEnv; assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
