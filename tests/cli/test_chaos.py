import random

import pytest

from benchmarks.chaos import SCENARIOS, Run, chance_of_so_low, train


@pytest.mark.parametrize(
    ("name", "max_steps", "kinds"),
    [
        ("ppo", 30_000, ["player", "trainer"]),
        ("sac", 10_000, ["trainer in mid-save"]),
        ("self-play", 80_000, ["trainer at start-up"]),
    ],
)
def test_a_run_survives_kills_and_leaves_no_process(tmp_path, name, max_steps, kinds):
    run = Run(tmp_path / "run", SCENARIOS[name], seed=1, max_steps=max_steps)
    assert list(train(run, kinds, random.Random(1))) == kinds


def test_the_permutation_test_worked_by_hand():
    assert chance_of_so_low([1, 2], [3, 4]) == pytest.approx(1 / 6)
    assert chance_of_so_low([1, 4], [2, 3]) == pytest.approx(4 / 6)
