import numpy as np
import pytest

from tiltyard.runs.reporting.estimates import bootstrap_interval, interquartile_mean


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([7], 7),
        ([100, 2, 4, -50], 3),
        ([0, 3, 12], (0 / 4 + 3 + 12 / 4) / 1.5),  # a quarter of each outer score is inside
        ([1, 2, 3, 4, 5, 6, 7, 1000], 4.5),
    ],
)
def test_interquartile_means_worked_by_hand(scores, expected):
    assert interquartile_mean(scores) == pytest.approx(expected)


def test_with_many_scores_the_interval_is_the_textbook_one():
    scores = np.random.default_rng(1).normal(10, 3, 400)
    half = 1.96 * scores.std() / 20
    assert bootstrap_interval(scores) == pytest.approx(
        scores.mean() + np.array([-half, half]), abs=0.03
    )
    assert bootstrap_interval([1.0, 2.0, 3.0, 4.0]) is None
