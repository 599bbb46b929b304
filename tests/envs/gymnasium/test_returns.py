from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv

from tests.envs.playing import play
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.envs.local import open_local
from tiltyard.errors import GameError

SEEN = np.float32([1, 2])


class Scripted(gymnasium.Env):
    observation_space = spaces.Box(0, 9, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, step=(SEEN, 0.5, True, False, {}), reset=(SEEN, {})):
        self.results = {"step": step, "reset": reset}

    def reset(self, *, seed=None, options=None):
        return self.results["reset"]

    def step(self, action):
        result = self.results["step"]
        return result() if callable(result) else result


@pytest.fixture
def registered(monkeypatch):
    def open_it(entry_point, **fields):
        monkeypatch.setitem(gymnasium.registry, "It-v0", EnvSpec("It-v0", entry_point, **fields))
        return open_local("gym:It-v0", copies=2)

    return open_it


@pytest.mark.parametrize(
    "loose",
    [
        {"step": (SEEN, np.array([0.5]), np.array([True]), np.array([[False]]), {})},
        {"step": [[1, 2], [0.5], [1], [False], None]},
        {"step": (SEEN[None], np.array(0.5), 1.0, None, [])},
        {"step": (None, Fraction(1, 2), np.True_, {}, {})},
        {"reset": [(1, 2), None]},
    ],
)
def test_what_has_one_meaning_is_accepted_beside_a_clean_copy(loose, registered):
    copies = iter([Scripted(**loose), Scripted()])
    _, steps = play(registered(lambda: next(copies), max_episode_steps=9), 2)
    assert steps.observations[0].tolist() == [[1, 2]] * 4
    assert (steps.reward.tolist(), steps.terminated.tolist()) == ([0.5, 0.5, 0, 0], [1, 1, 0, 0])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (
            {"reset": SEEN},
            r"reset\(\) returned array\(\[1.0, 2.0\]\), but it must return 2 values.*old Gym",
        ),
        ({"reset": (1.0, 0.0)}, r"reset\(\) returned \(1.0, 0.0\), but"),
        ({"reset": None}, r"reset\(\) returned None, but"),
        ({"reset": ([1, 2, 3], {})}, r"reset\(\) returned \[1, 2, 3\] as the observation"),
        ({"step": (SEEN, 0, False, {})}, r"step\(\) returned .*must return 5 values.*old Gym"),
        ({"step": (SEEN, None, False, False, {})}, r"step\(\) returned None as the reward"),
        ({"step": (SEEN, [1, 2], False, False, {})}, r"\[1, 2\] as the reward"),
        ({"step": (SEEN, "1", False, False, {})}, "'1' as the reward"),
        ({"step": (SEEN, 0, "False", False, {})}, "'False' as terminated"),
        ({"step": (SEEN, 0, False, np.zeros(9), {})}, r"shape \(9,\)> as truncated"),
        ({"step": (SEEN, 0, False, False, "won")}, "'won' as the info"),
        ({"step": (None, 0, False, False, {})}, "None as the observation"),
        ({"step": lambda: __import__("no_engine")}, r"step\(\) needs a package.*no_engine"),
    ],
)
def test_the_rest_is_named_with_its_method(wrong, message, registered):
    with pytest.raises(GameError, match=message):
        list(play(registered(lambda: Scripted(**wrong)), 2))


def test_old_gyms_api_beneath_wrappers_is_a_short_error(registered):
    def old():
        return Scripted(step=(SEEN, 0, False, {}))

    for env in registered(old, max_episode_steps=9), GymnasiumEnvironment(SyncVectorEnv([old])):
        with pytest.raises(GameError, match=r"step\(\) failed.*expected 5, got 4.*old Gym"):
            list(play(env, 2))
    with pytest.raises(GameError, match=r"reset\(\) failed.*'seed'.*old Gym"):
        registered(type("Old", (Scripted,), {"reset": lambda self: SEEN})).reset()


def test_a_fault_in_the_games_own_code_keeps_its_traceback(registered):
    with pytest.raises(ZeroDivisionError):
        list(play(registered(lambda: Scripted(step=lambda: 1 / 0)), 2))
    with pytest.raises(TypeError, match="NoneType"):
        registered(lambda: len(None))


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        (lambda size: Scripted(), "missing 1 required.*'size'"),
        ("json:Absent", "has no attribute 'Absent'"),
        (dict, "gymnasium.Env"),
        (type("Blind", (Scripted,), {"observation_space": None}), "observation_space is missing"),
        (type("Old", (Scripted,), {"action_space": [0, 1]}), "action_space is a builtins.list"),
    ],
)
def test_a_game_that_cannot_be_made(entry_point, message, registered):
    with pytest.raises(GameError, match=message):
        registered(entry_point)


def test_a_game_that_exists_only_as_a_vector(registered):
    env = registered(None, vector_entry_point=gymnasium.spec("CartPole-v1").vector_entry_point)
    assert [len(steps) for steps in play(env, 2)] == [2, 2]
