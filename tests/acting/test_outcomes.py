import numpy as np
import pytest

from tiltyard.acting.outcomes import Referee, Side


def side(team, agent, rewards, terminated=True):
    made = Side(team)
    made.pay(("B", agent), float(sum(rewards)), 0.0)
    made.end(("B", agent), float(rewards[-1]), terminated=bool(terminated))
    return made


def judged(rewards, terminated=True, arenas=1, shuffled=False):
    """The first team's outcomes, from rewards of [games, teams, steps]."""
    referee, first, random = Referee(), [], np.random.default_rng(0)
    rewards, ends = np.float32(rewards), np.broadcast_to(terminated, len(rewards))
    for start in range(0, len(rewards), arenas):
        referee.see_play(rewards[start : start + arenas, :, :-1].ravel())
        ids = (random.permutation if shuffled else np.arange)(2 * arenas).reshape(-1, 2).tolist()
        sides = [
            side(team, ids[arena][team], rewards[start + arena, team], ends[start + arena])
            for arena in range(arenas)
            for team in (0, 1)
        ]
        referee.compare(sides)
        first += sides[::2]
    return referee.outcomes(first)


SHAPE = 60, 2, 8
POINTS = {
    "quiz": lambda random: random.integers(0, 2, SHAPE),
    "with fines": lambda random: random.choice([-1, 1], SHAPE),
    "golf": lambda random: -random.integers(1, 6, SHAPE),
    "distances": lambda random: random.normal(size=SHAPE),
    "rare goals": lambda random: (random.random(SHAPE) < 0.08) - 1 / 64,
    "zero-sum": lambda random: random.integers(-1, 2, (60, 1, 8)) * [[1], [-1]],
    "zero-sum with a toll": lambda random: random.choice([-1, 1], (60, 1, 8)) * [[1], [-1]] - 0.25,
    "a bonus for both": lambda random: random.integers(0, 2, SHAPE) + 10 * (np.arange(8) == 7),
    "rising stakes": lambda random: random.integers(0, 2, SHAPE) * np.arange(1, 9),
    "all at the end": lambda random: random.integers(0, 9, SHAPE) * (np.arange(8) == 7),
}
SHAPING = {
    "none": lambda random: np.zeros(SHAPE),
    "small": lambda random: random.uniform(-0.4, 0.9, SHAPE),
    "coins": lambda random: random.integers(0, 2, SHAPE),
    "coins and traps": lambda random: random.integers(-1, 2, SHAPE),
    "large": lambda random: random.normal(0, 3, SHAPE),
    "zero-sum hits": lambda random: 5 * random.integers(-1, 2, (60, 1, 8)) * [[1], [-1]],
}


@pytest.mark.parametrize("arenas", [1, 6])
@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize("game", POINTS)
def test_more_points_win(game, terminated, arenas):
    rewards = POINTS[game](np.random.default_rng(1))
    first, second = rewards.sum(axis=2).T
    outcomes = [each or 0 for each in judged(rewards, terminated, arenas)]
    assert outcomes == np.sign(first - second).tolist()


@pytest.mark.parametrize("arenas", [1, 6])
@pytest.mark.parametrize("game", SHAPING)
def test_a_paid_result_is_judged_as_ml_agents_does(game, arenas):
    random = np.random.default_rng(1)
    rewards, terminated = SHAPING[game](random).astype(float), random.random(60) < 0.7
    results = random.choice([-1, 0, 1], 60, p=[0.4, 0.2, 0.4])
    rewards[:, :, -1] = (results * terminated)[:, None] * [1, -1]
    expected = [result if ends else None for result, ends in zip(results, terminated, strict=True)]
    assert judged(rewards, terminated, arenas, shuffled=True) == expected


def test_a_result_that_is_paid_at_the_time_limit_counts():
    assert judged([[[0, 1], [0.1, -1]], [[0.1, 0.1], [0, 0]]], terminated=False) == [1, None]


def test_sides_that_end_at_their_own_times():
    knocked_out, referee = [side(0, 0, [0.1, -1]), side(1, 3, [0.1, -1])], Referee()
    referee.see_play(np.float32([0.1]))
    referee.compare([winner := side(1, 1, [0.1, 1])])
    referee.compare(knocked_out)  # in two arenas
    assert referee.outcomes([winner, *knocked_out]) == [1, -1, -1]

    runs, referee = [side(team, team, [1] * (3 + 2 * team)) for team in (0, 1, 0)], Referee()
    referee.see_play(np.float32([1]))
    for each in runs:
        referee.compare([each])
    assert referee.outcomes(runs[1:]) == [1, -1]


def test_a_group_keeps_the_points_that_it_won_after_a_member_left():
    group = Side(0)
    group.pay(("B", 0), 1.0, 2.0)
    group.pay(("B", 1), 3.0, 10.0)
    group.end(("B", 1), 0.0, terminated=True)
    assert group.total == 12
