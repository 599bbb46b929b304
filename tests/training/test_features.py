"""Short versions of benchmarks/features.py: each feature must do what its control cannot.

Exploring takes luck, and another processor rounds its way to other luck. So a maze run that
surprises is tried again on the next seed. POCA's runs are short, so two of three must pass.
"""

import pytest

import tiltyard
from benchmarks.harness.scoring import mean_return, wins_against_random
from benchmarks.harness.variants import example

SHORT_MAZE = {"max_steps": 130_000, "hyperparameters.learning_rate_schedule": "constant"}


@pytest.fixture
def scores(tmp_path):
    def by_seed(name, changes, score=mean_return, seeds=3):
        config = example(name, changes)
        for seed in range(1, seeds + 1):
            result = tiltyard.train(
                config, results_dir=str(tmp_path), run_id=f"seed-{seed}", seed=seed, quiet=True
            )
            (behavior,) = result.behaviors.values()
            yield score(behavior.model, config["env_settings"]["env_path"])

    return by_seed


def two_of_three(passes):
    first, second = next(passes), next(passes)
    return first if first == second else next(passes)


def test_poca_learns_to_volunteer(scores):
    # Random play scores 0.05 and the best 0.63, so far more than that is a fault in the scoring.
    assert two_of_three(0.4 < each < 0.7 for each in scores("rescue_poca", {"max_steps": 36_000}))


def test_ppo_does_not_volunteer(scores):
    (score,) = scores("rescue_poca", {"max_steps": 36_000, "trainer_type": "ppo"}, seeds=1)
    assert score < 0.2


def test_self_play_beats_a_random_player(scores):
    (share,) = scores("duel_self_play", {"max_steps": 100_000}, wins_against_random, seeds=1)
    assert share > 0.75


@pytest.mark.parametrize("feature", ["curiosity", "rnd", "curriculum"])
def test_exploration_finds_the_way_out_of_the_maze(scores, feature):
    assert any(escapes > 0.5 for escapes in scores(f"maze_{feature}", SHORT_MAZE))


def test_plain_ppo_stays_lost_in_the_maze(scores):
    plain = SHORT_MAZE | {"reward_signals.rnd": None}
    assert any(escapes < 0.1 for escapes in scores("maze_rnd", plain, seeds=2))
