import numpy as np
import pytest

from tests.envs.playing import discrete, first_returns, play
from tiltyard.envs.local import open_local


def expert(observations, mask):
    keys, wanted = observations
    return discrete(np.einsum("akc,ac,akd->ad", keys[..., :5], wanted, keys[..., 5:]).argmax(1))


def commonest_door(observations, mask):
    return discrete(observations[0][..., 5:].sum(1).argmax(1))


@pytest.mark.parametrize(
    ("policy", "mean", "tolerance"),
    [(expert, 1, 0), (commonest_door, 0.61, 0.02), (None, 0.33, 0.02)],
)
def test_returns(policy, mean, tolerance):
    returns = first_returns(open_local("game:entities", ["agents=10000"]), policy)
    assert returns.mean() == pytest.approx(mean, abs=tolerance)


def test_keys_vary_in_number_and_order():
    (steps,) = play(open_local("game:entities", ["agents=300"]), 1)
    keys, wanted = steps.observations
    assert set(keys.any(axis=2).sum(axis=1)) == {2, 3, 4, 5}
    assert set(np.einsum("akc,ac->ak", keys[..., :5], wanted).argmax(1)) == {0, 1, 2, 3, 4}
