"""Each rule on made-up evidence, beside the healthy case that is most like it."""

import numpy as np
import pytest

from tiltyard.diagnosis.effects import Effects
from tiltyard.diagnosis.evidence import (
    CLEAR_EFFECT,
    Action,
    Evidence,
    Lesson,
    Rewards,
    Sensor,
    Team,
    Window,
)
from tiltyard.diagnosis.findings import findings
from tiltyard.diagnosis.meters import OpeningMeter
from tiltyard.diagnosis.rules.common import listed


def windows(*scores, lengths=None, every=50_000, **more):
    usual = {"error": 0.1, "terminated": 1, "last_reward": 1, "step_reward": 0} | more
    return [
        Window(step=every * i, score=score, length=lengths[i] if lengths else 50, **usual)
        for i, score in enumerate(scores)
    ]


def kinds(**changes):
    healthy = {"behavior": "B", "steps": 200_000, "episodes": 4_000, "windows": windows(0, 3, 6, 9)}
    evidence = Evidence(**healthy | {"rewards": Rewards(low=-1, high=1)} | changes)
    return [each.kind for each in findings(evidence)]


def camera(level):
    return {"sensors": [Sensor(name="eye", kind="image", low=[0], high=[level], changes=level > 0)]}


def action(**more):
    return [Action(kind="continuous", index=0, shares=[0.1] * 10, effect=20, **more)]


def hurrying(last_reward):
    paid = {"step_reward": -0.1, "last_reward": last_reward}
    return {"windows": windows(-10, -7, -4, -2, lengths=[100, 70, 40, 20], **paid)}


def lesson(best_at):
    return {
        "lessons": [
            Lesson(parameter="p", name="n", measure="reward", threshold=9, best=5, best_at=best_at)
        ]
    }


def teams(losses):
    return {"teams": dict.fromkeys((0, 1), Team(episodes=200, wins=90, losses=losses))}


CASES = {
    "black_camera": (camera(0), camera(255)),
    "saturated_actions": (
        {"actions": action(at_limits=(0, 0.95))},
        {"actions": action(at_limits=(0.5, 0.5))},
    ),
    "collapsed_entropy": (
        {"actions": action(randomness=0.001), "windows": windows(1, 1, 1)},
        {"actions": action(randomness=0.001)},
    ),
    "score_fell": ({"windows": windows(0, 9, 3, 2, 2)}, {"windows": windows(0, 9, 3, 8, 7)}),
    "no_progress": (
        {"windows": windows(1, 1.2, 0.9, 1)},
        {"windows": windows(1, 1, 1, 1, every=3_000), "steps": 9_000},
    ),
    "profits_from_ending": (hurrying(-1), hurrying(1)),
    "stuck_lesson": (lesson(50_000), lesson(190_000)),
    "not_zero_sum": (teams(0), teams(85)),
    "large_updates": ({"kl": [0.5, 0.9, 0.6]}, {"kl": [0.01, 0.9, 0.02]}),
}


@pytest.mark.parametrize("kind", CASES)
def test_a_rule_tells_its_mistake_from_a_healthy_game(kind):
    mistaken, healthy = CASES[kind]
    assert kinds(**mistaken) == [kind]
    assert kinds(**healthy) == []


def test_no_progress_waits_for_the_scores_of_episodes_that_have_grown_long():
    early = {"windows": windows(2.5, 2.6, 2.6, 2.7, every=4_000), "budget": 40_000}
    assert kinds(**early, steps=40_000, episodes=100, is_finished=True) == []
    assert kinds(**early, steps=40_000, episodes=800, is_finished=True) == ["no_progress"]


def test_nothing_is_expected_of_a_policy_that_has_had_few_updates():
    flat = {"windows": windows(1, 1, 1, 1), "is_finished": True}
    assert kinds(**flat, updates=2) == kinds(**lesson(best_at=0), updates=2) == []
    assert kinds(**flat, updates=20) == ["no_progress"]


def test_an_effect_is_found_even_if_its_sign_depends_on_the_state():
    random = np.random.default_rng(0)
    noise, before = (random.normal(size=(2_000, n)).astype("f4") for n in (2, 3))
    after = before + random.normal(size=before.shape).astype("f4")
    after[:, 0] += noise[:, 0] * before[:, 1]
    effects = Effects(2)
    effects.add(noise, before, after, np.zeros((2_000, 1), "f4"))
    assert effects.clearest[1] < CLEAR_EFFECT < effects.clearest[0]


def test_indices_are_listed_as_ranges():
    assert listed("value", [0, 1, 2, 5, 6]) == "values 0 to 2, 5 and 6"


def sensor(values, fractional=1):
    """A 1 stands for a value that varies, and a 0 for one that stays there."""
    shares = [each * fractional for each in values]
    seen = {"low": [0] * len(values), "high": values, "size": values, "fractional": shares}
    return [Sensor(name="x", kind="vector", changes=True, **seen)]


@pytest.mark.parametrize(
    ("live", "zeros", "scores", "is_found"),
    [
        (4, 3, (0, 3, 6), True),
        (4, 4, (0, 3, 6), False),
        (4, 4, (0, 0, 0), True),
        (2, 8, (0, 3, 6), True),
    ],
)
def test_a_block_of_zeros_is_padding_unless_it_is_most_or_nothing_is_learned(
    live, zeros, scores, is_found
):
    found = kinds(sensors=sensor([1] * live + [0] * zeros), windows=windows(*scores))
    assert ("constant_observation" in found) == is_found


def test_a_mostly_dead_sensor_is_found_beside_whole_numbers_but_not_in_a_one_hot_code():
    assert kinds(sensors=sensor([7, 7] + [0] * 8, fractional=0)) == ["constant_observation"]
    assert kinds(sensors=sensor([1, 1] + [0] * 8, fractional=0)) == []


@pytest.mark.parametrize(
    ("kind", "seen"),
    [
        ("constant_observation", {"sensors": sensor([1, 0, 1])}),
        ("no_reward", {"rewards": Rewards()}),
    ],
)
def test_the_first_moments_of_many_agents_show_nothing(kind, seen):
    assert kinds(**seen, agents=5_000) == []
    assert kinds(**seen, agents=5_000, episodes=15_000) == [kind]
    assert kinds(**seen, agents=5_000, steps=1_500_000) == [kind]


def test_no_progress_sees_a_gain_that_came_within_the_first_window():
    noisy = windows(3, 3.3, 3.1, 3.4, 3.2, error=0.5)
    assert kinds(windows=noisy, opening=[0, 1, 0, 0, 0, 0, 1, 0] + [2, 6] * 28) == []
    assert kinds(windows=noisy, opening=[1, 5] * 32) == ["no_progress"]


def test_no_progress_is_not_claimed_of_scores_that_are_too_noisy_to_tell():
    assert kinds(windows=windows(1.24, 2.9, 3, 3.32, error=0.55), is_finished=True) == []
    few = {"windows": windows(1, 0.5, 1, 0.75, error=0.25, lengths=[2_500] * 4), "episodes": 80}
    assert kinds(**few) == []
    assert kinds(**few, is_finished=True) == ["no_progress"]


def test_the_opening_is_the_first_episodes_to_begin():
    """Every other agent wins at once, again and again, before the rest run out of time."""
    meter, agents = OpeningMeter(opening := []), np.arange(64)
    meter.add_steps(0, agents, np.zeros(64, bool))
    winners = [agents[::2] + 100 * turn for turn in range(3)]  # each episode has a new slot
    for ended, score in [*((each, 1.0) for each in winners), (agents[1::2], 0.0)]:
        assert not opening
        meter.add_steps(32, np.hstack([ended, ended + 100]), np.arange(64) < 32)
        meter.add_episodes(np.arange(32), np.full(32, score))
    assert opening == [1, 0] * 32
