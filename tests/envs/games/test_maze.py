import pytest

from tests.envs.playing import discrete, first_returns, play
from tiltyard.config.sections.parameters import Constant
from tiltyard.envs.local import open_local
from tiltyard.errors import ConfigError

# Read off the plan by hand.
WAY_OUT = "RRRRDDRRUURRDDDDLLLLDDLLDDRRRRRR"


def maze(difficulty, agents=1):
    env = open_local("game:maze", [f"agents={agents}"])
    env.set_parameters({"difficulty": Constant(value=difficulty)})
    return env


def walking(moves):
    moves = iter(moves)
    return lambda *_: discrete(["UDLR".index(next(moves, "U"))])


@pytest.mark.parametrize(("difficulty", "moves"), [(0, 1), (0.25, 9), (0.75, 24), (1, 32)])
def test_difficulty_is_the_distance_from_the_exit(difficulty, moves):
    *before, last = play(maze(difficulty), moves + 1, walking(WAY_OUT[-moves:]))
    assert not any(steps.ended or steps.reward.any() for steps in before)
    assert (last.ended, last.terminated[0], last.reward[0]) == (1, True, 1)


@pytest.mark.parametrize(("difficulty", "least", "most"), [(0.125, 0.1, 0.6), (1, 0, 0)])
def test_a_random_walk_escapes_only_from_nearby(difficulty, least, most):
    assert least <= first_returns(maze(difficulty, agents=2000)).mean() <= most


def test_walls_block_and_the_time_limit_truncates():
    first, *_, last = play(open_local("game:maze", ["agents=1"]), 61, walking("UL" * 30))
    assert (last.ended, last.terminated[0]) == (1, False)
    assert (last.observations[0] == first.observations[0]).all()


@pytest.mark.parametrize("difficulty", [-0.5, 2])
def test_an_impossible_difficulty_is_named(difficulty):
    with pytest.raises(ConfigError, match=f"'difficulty' came out as {difficulty}"):
        maze(difficulty).reset()
