import numpy as np
import pytest

from tests.envs.playing import discrete, first_returns, play
from tiltyard.envs.local import open_local


def expert(seen, rng):
    """Goes to where the ball will arrive, or back to the middle."""
    paddle, _, offset, drift, incoming, flight = seen.T
    unfolded = paddle + offset + 0.3 * drift * 6 * flight
    arrival = 1 - np.abs((unfolded + 1) % 4 - 2)
    gap = np.where(incoming > 0, arrival, 0) - paddle
    return np.select([gap < -0.1, gap > 0.1], [1, 2])


def random(seen, rng):
    return rng.integers(3, size=len(seen))


def match(first, second):
    rng = np.random.default_rng(0)
    return lambda seen, _: discrete(
        np.stack((first(seen[0][::2], rng), second(seen[0][1::2], rng)), axis=1).ravel()
    )


@pytest.mark.parametrize(
    ("players", "losses_draws_wins"),
    [
        ((expert, random), [0, 0, 1]),
        ((random, expert), [1, 0, 0]),
        ((random, random), [0.5, 0, 0.5]),
        ((expert, expert), [0, 1, 0]),
    ],
)
def test_skill_decides_from_either_side(players, losses_draws_wins):
    returns = first_returns(open_local("game:duel", ["agents=1000"]), match(*players))
    first, second = returns.reshape(-1, 2).T
    assert (first == -second).all()
    shares = [np.mean(first == outcome) for outcome in (-1, 0, 1)]
    assert shares == pytest.approx(losses_draws_wins, abs=0.05)


def test_only_a_miss_pays_and_it_ends_the_match_for_both_teams():
    history = list(play(open_local("game:duel"), 50))
    assert any(steps.ended for steps in history)
    for steps in history:
        assert steps.team.tolist() == [0, 1] * (len(steps) // 2)
        assert np.abs(steps.reward).tolist() == [1] * steps.ended + [0] * 12
        assert steps.terminated[: steps.ended].all()


def test_a_draw_is_a_truncation():
    *_, steps = play(open_local("game:duel", ["agents=2"]), 201, match(expert, expert))
    assert (steps.ended, steps.terminated.any(), steps.reward.any()) == (2, False, False)


def test_both_teams_see_one_court_from_opposite_ends():
    for steps in play(open_local("game:duel"), 30):
        first, second = steps.observations[0][::2], steps.observations[0][1::2]
        assert (first[:, :2] == second[:, 1::-1]).all()
        assert first[:, 0] + first[:, 2] == pytest.approx(second[:, 0] + second[:, 2], abs=1e-6)
        assert (first[:, 3:] == second[:, 3:] * (1, -1, 1)).all()
