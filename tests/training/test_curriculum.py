import numpy as np
import pytest

from tests.training.synthetic import Synthetic, fail_with, run, small
from tiltyard.acting.agents import Episodes
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import GameClosed, Stat
from tiltyard.errors import ConfigError
from tiltyard.training.curriculum import Curriculum


def lessons(*criteria):
    """Lesson n has the value n."""
    entries = [{"name": f"L{n}", "value": n} for n in range(len(criteria) + 1)]
    for entry, each in zip(entries, criteria, strict=False):
        entry["completion_criteria"] = {"behavior": "Test", "signal_smoothing": False} | each
    return {"curriculum": entries}


def make(**parameters):
    return Curriculum(load_settings({"environment_parameters": parameters}).environment_parameters)


def after(curriculum, *rewards, behavior="Test", group=0, elo=None, progress=0.0, outlived=False):
    """The lessons once these episodes have ended together."""
    if rewards:
        episodes = Episodes(
            None,
            np.array(rewards),
            np.full(len(rewards), group),
            None,
            np.full(len(rewards), outlived),
        )
        curriculum.see_episodes(behavior, episodes, elo)
    curriculum.advance({"Test": progress})
    return list(curriculum.lessons.values())


def test_a_lesson_needs_enough_episodes_and_a_mean_strictly_above_the_threshold():
    curriculum = make(p=lessons({"threshold": 2, "min_lesson_length": 3}, {"threshold": 2}))
    assert after(curriculum, 3, 3) == [0]
    assert after(curriculum, 9, behavior="Other") == [0]
    assert after(curriculum, 0) == [0]  # 3, 3, 0
    assert after(curriculum, 3.5) == [1]  # 3, 0, 3.5
    assert after(curriculum, 2) == [1]  # the window was emptied
    assert after(curriculum, 2.2) == [2]
    assert after(curriculum, 99) == [2]


def test_smoothing_moves_with_episodes_and_not_with_steps():
    curriculum = make(p=lessons({"threshold": 0.95, "signal_smoothing": True}))
    assert after(curriculum, 0) == [0]
    assert after(curriculum, 1) == [0]  # 0.75
    assert [after(curriculum) for _ in range(9)] == [[0]] * 9
    assert after(curriculum, 1) == [0]  # 0.9375
    assert after(curriculum, 1) == [1]  # 0.984


def test_smoothing_does_not_flatter_negative_rewards():
    assert after(make(p=lessons({"threshold": -0.8, "signal_smoothing": True})), -1) == [0]


def test_any_advance_empties_every_window():
    slow = lessons({"threshold": 0, "min_lesson_length": 2})
    curriculum = make(fast=lessons({"measure": "progress", "threshold": 0.5}), slow=slow)
    assert after(curriculum, 1, progress=0.5) == [0, 0]
    assert after(curriculum, progress=0.51) == [1, 0]
    assert after(curriculum, 1) == [1, 0]
    assert after(curriculum, 1) == [1, 1]


def test_lessons_on_group_reward_elo_and_stats(log):
    curriculum = make(
        p=lessons(
            {"measure": "group_reward", "threshold": 1, "min_lesson_length": 2},
            {"measure": "elo", "threshold": 1300},
            {"measure": "stat", "stat": "Goals", "threshold": 5},
        )
    )
    assert after(curriculum, 9, 9, group=1) == [0]
    assert after(curriculum, 0, group=-9, outlived=True) == [0]  # it never saw the result
    assert after(curriculum, 0, group=2) == [1]
    assert after(curriculum, 9999, elo=1200) == [1]
    assert after(curriculum, 0, elo=1301) == [2]
    curriculum.see_stats([Stat("Goal", 99)])
    assert after(curriculum, 99) == [2]
    curriculum.warn_of_unreported()
    assert "'Goals', which the game never sent. Did you mean 'Goal'?" in log.text
    curriculum.see_stats([Stat("Goals", 2), Stat("Goals", 9)])
    assert after(curriculum) == [3]


@pytest.mark.parametrize("criteria", [{"measure": "stat"}, {"stat": "Goals"}])
def test_a_stat_needs_both_its_measure_and_its_name(criteria):
    with pytest.raises(ConfigError, match="stat"):
        make(p=lessons(criteria))


def test_parameters_reach_the_game_and_a_resumed_runs_first_reset_has_the_right_lesson(tmp_path):
    criteria = [
        {"measure": "progress", "threshold": 0.2, "require_reset": True},
        {"measure": "stat", "stat": "Goals", "threshold": 1, "min_lesson_length": 8},
        {"threshold": 99},
    ]
    config = {"default_settings": small(), "environment_parameters": {"p": lessons(*criteria)}}
    first, second = Synthetic(stats=[Stat("Goals", 2)]), Synthetic()
    run(first, tmp_path, config)
    assert (first.resets, first.parameters) == ([{"p": 0}, {"p": 1}], {"p": 2})

    (tmp_path / "ppo" / "run_logs" / "training_status.json").unlink()  # as after a hard kill
    run(second, tmp_path, config | {"default_settings": small(max_steps=220)}, resume=True)
    assert second.resets == [{"p": 2}]


@pytest.mark.parametrize("flags", [{}, {"time_limit": 3600}])
def test_lessons_by_progress_end_in_a_run_with_no_max_steps(tmp_path, monkeypatch, flags):
    """Without any budget by a plateau, and otherwise by the clock, here at a second a tick."""
    criteria = [{"measure": "progress", "threshold": share} for share in (0.01, 0.02)]
    behavior = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}
    config = {"default_settings": behavior, "environment_parameters": {"p": lessons(*criteria)}}
    game = Synthetic(events={300: fail_with(GameClosed("Closed."))})
    monkeypatch.setattr(
        "tiltyard.training.time_limit.TimeLimit.elapsed", property(lambda _: game.ticks)
    )
    if not flags:
        monkeypatch.setattr("tiltyard.training.budget._PATIENCE", {False: 10})
    run(game, tmp_path, config, **flags)
    assert game.parameters == {"p": 2}
