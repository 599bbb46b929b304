import numpy as np
import pytest

from tests.playtesting.rooms import CORNER
from tests.playtesting.searching import ToTheGoal, opened, room, searched
from tiltyard.config.sections.parameters import Uniform
from tiltyard.diagnosis.evidence import Evidence, Sensor, Window
from tiltyard.playback.models import RandomPolicy
from tiltyard.playtesting.cases import Case
from tiltyard.playtesting.replays import recurs


def kinds(search):
    return [each.case.kind for each in search.bugs.found()]


def is_reproduced(case, game):
    return recurs(case, game, lambda: False)


def at_random(name, spec):
    return RandomPolicy(spec.actions, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("quirks", "kind", "words"),
    [
        ("raises", "game_error", "KeyError: 'no tile at step"),
        ("nan_value", "not_finite", "observation:2 became nan"),
        ("infinite_reward", "not_finite", "The reward became inf"),
        ("overflow+declared", "out_of_bounds", "240, far outside its declared range, -80 to 80"),
        ("hole+clock", "out_of_bounds", "observation:1 reached -"),
        ("trap+noise+patrol", "stuck", "No action changed the state"),
        ("trap+last_action+terminates_late", "stuck", "No action changed the state"),
        ("endless_coin", "reward_exploit", "about 1 at best"),
        ("windfall", "reward_exploit", "about 1 at best"),
    ],
)
def test_a_bug_off_the_path_is_found_and_replayed_from_its_file(quirks, kind, words, tmp_path):
    (bug,) = searched(room(quirks), 20_000, until=1).bugs.found()
    assert (bug.case.kind, bug.case.behavior) == (kind, "Room-v0")
    assert words in bug.case.message
    bug.case.write(tmp_path / "case.json")
    case = Case.read(tmp_path / "case.json")
    assert is_reproduced(case, room(quirks)) is True
    assert is_reproduced(case, room("mended")) is False


@pytest.mark.parametrize(
    "quirks",
    [
        "open+clock",
        "stun+noise+jackpot",
        "dying+patrol+chest",
        "podium+knockout+terminates_late",
        "gamble+coin",
    ],
)
def test_a_healthy_game_gives_no_finding(quirks):
    search = searched(room(quirks), 6000)
    checks, places = search.testers["Room-v0"].checks, search.testers["Room-v0"].places()
    assert checks.usual.knows_rewards
    assert checks.usual.knows_sizes
    assert checks.control.tolerance is not None
    visited = {tuple(map(round, each.point)) for each in places.visited.values()}
    assert CORNER in visited or "open" in quirks
    assert kinds(search) == []


@pytest.mark.parametrize("seed", [9, 31])  # whose only long probe is cut by the time limit
def test_a_stun_that_outlasts_the_episode_is_no_trap(seed):
    search = searched(room("stun+noise+jackpot"), 6000, seed=seed)
    assert [each.case.kind for each in search.bugs._by_key.values()] == ["stuck"]
    assert kinds(search) == []


def test_a_trap_that_only_closes_late_in_an_episode_is_found():
    assert kinds(searched(room("late_trap"), 60_000, until=1)) == ["stuck"]


def test_playing_better_than_a_weak_agent_is_no_exploit():
    search = searched(room("progress"), 4000, policy=lambda *_: ToTheGoal(gives_up_at=1))
    assert search.testers["Room-v0"].checks.usual.best == pytest.approx(0.1)
    assert kinds(search) == []


@pytest.mark.parametrize(
    ("quirks", "kind"), [("shifted", "out_of_bounds"), ("overpaid", "reward_exploit")]
)
def test_training_shows_up_a_bug_that_the_agent_always_meets(quirks, kind):
    window = Window(step=1, score=1, error=0, length=12, terminated=1, last_reward=1, step_reward=0)
    sensor = Sensor(name="observation", kind="vector", low=[0, -2, -1], high=[12, 2, 1])
    evidence = [Evidence(behavior="Room-v0", sensors=[sensor], windows=[window] * 3)]
    game = room(f"{quirks}+patrol")
    assert kinds(searched(game, 6000, until=1, evidence=evidence)) == [kind]


def test_play_goes_on_after_an_error_and_like_errors_are_one():
    (bug,) = searched(room("raises"), 3000).bugs.found()
    assert bug.count > 1
    assert "(in rooms.py, line" in bug.case.message
    assert "in enter_corner" in bug.case.details
    assert np.abs(np.subtract(bug.where[:2], CORNER)).sum() == 1


def test_a_seed_also_fixes_parameters_and_global_random_numbers():
    luck = {"luck": Uniform(seed=5)}
    (bug,) = searched(room("lucky_error", parameters=luck), 50_000, until=1).bugs.found()
    assert all(is_reproduced(bug.case, room("lucky_error", parameters=luck)) for _ in range(8))


def test_a_bug_that_needs_earlier_episodes_is_said_not_to_recur():
    (bug,) = searched(room("wears_out"), 9000, until=1).bugs.found()
    assert is_reproduced(bug.case, room("wears_out")) is False


def test_turns_and_masks_are_kept_to_and_two_agents_see_one_bug():
    game = opened("pettingzoo:tests.playtesting.relay")
    (bug,) = searched(game, 1500, policy=at_random).bugs.found()
    assert bug.case.kind == "not_finite"
    assert is_reproduced(bug.case, opened("pettingzoo:tests.playtesting.relay"))
