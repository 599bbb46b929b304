import numpy as np
import pytest

from tiltyard.playback.uncertainty import chance_of_difference, difference_interval, mean_interval


def apart(rewards):
    return [[float(each)] for each in rewards]


@pytest.mark.parametrize(
    ("wins", "games", "exact"), [(5, 10, (0.187, 0.813)), (95, 100, (0.887, 0.984))]
)
def test_wins_get_clopper_and_pearsons_interval(wins, games, exact):
    assert mean_interval(apart(np.arange(games) < wins)) == pytest.approx(exact, abs=0.012)


def test_there_is_no_interval_without_evidence_of_spread():
    assert mean_interval(apart(range(9))) is None
    assert mean_interval(apart([100] * 50)) is None
    assert mean_interval([list(range(100))]) is None


def test_the_interval_covers_the_mean_of_lopsided_rewards():
    random = np.random.default_rng(0)
    intervals = [mean_interval(apart(random.exponential(size=30))) for _ in range(300)]
    assert 0.93 < np.mean([low < 1 < high for low, high in intervals]) < 0.995


def test_a_difference_is_that_of_pairs_and_allows_for_uneven_groups():
    luck, gain = np.random.default_rng(0).normal(size=(2, 30))
    paired = difference_interval(apart(100 * luck + gain), apart(100 * luck))
    assert paired == pytest.approx(mean_interval(apart(gain), symmetric=True))
    assert difference_interval([[3, 3], [3]] * 6, apart([1] * 10)) == (2, 2)
    assert difference_interval(apart(gain), apart(luck[:9])) is None


@pytest.mark.parametrize(("failures", "is_clear"), [(1, False), (4, False), (6, True)])
def test_rare_failures_tell_models_apart_as_in_the_sign_test(failures, is_clear):
    low, _ = difference_interval(apart([1] * 100), apart(np.arange(100) >= failures))
    assert (low > 0) == is_clear


def test_groupmates_with_one_reward_count_once():
    rewards = np.random.default_rng(0).normal(size=20)
    assert mean_interval([[each] * 5 for each in rewards]) == pytest.approx(
        mean_interval(apart(rewards))
    )


def test_the_p_value_is_that_of_counting_every_deal():
    # Of the 20 ways to deal six rewards into two threes, 2 are this far apart.
    assert chance_of_difference([apart([0, 0, 0]), apart([1, 1, 1])]) == pytest.approx(
        0.1, abs=0.015
    )
    # Of the 90 ways to deal three pairs, 6 keep each pair together.
    pairs = [apart([each, each]) for each in (0.1, 0.2, 0.3)]
    assert chance_of_difference(pairs) == pytest.approx(6 / 90, abs=0.012)
    assert chance_of_difference([apart([0.1] * 30)] * 3) == 1


def test_false_alarms_are_rare_and_one_odd_sample_among_four_is_found():
    random = np.random.default_rng(0)

    def alarms(shift, trials):
        draws = random.normal([[0], [0], [0], [shift]], size=(trials, 4, 15))
        return np.mean([chance_of_difference(list(map(apart, each))) < 0.05 for each in draws])

    assert 0.01 < alarms(0, 150) < 0.1
    assert alarms(1.5, 30) > 0.9
