import numpy as np
import pytest

from tests.envs.playing import discrete, first_returns, play
from tiltyard.envs.local import open_local


def test_remembering_the_cue_always_wins():
    first_views = []

    def expert(observations, mask):
        first_views.append(observations[0])
        return discrete(first_views[0][:, :2].argmax(1))

    assert (first_returns(open_local("game:corridor", ["agents=100"]), expert) == 1).all()


@pytest.mark.parametrize("policy", [None, lambda seen, _: discrete(seen[0][:, :2].argmax(1))])
def test_without_memory_the_return_is_chance(policy):
    returns = first_returns(open_local("game:corridor", ["agents=2000"]), policy)
    assert returns.mean() == pytest.approx(0, abs=0.07)


def test_after_the_cue_everyone_sees_the_same_until_the_end():
    history = list(play(open_local("game:corridor", ["length=5"]), 6))
    assert [len(np.unique(steps.observations[0], axis=0)) for steps in history[:5]] == [
        2,
        1,
        1,
        1,
        1,
    ]
    assert [int(steps.terminated.sum()) for steps in history] == [0, 0, 0, 0, 0, 12]
