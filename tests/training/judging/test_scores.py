"""The best model, and stopping early."""

import json

import numpy as np
import pytest

from tests.training.synthetic import Synthetic, plain, prepare, small
from tiltyard.acting.agents import AgentTable
from tiltyard.acting.export import export
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Stat, Steps
from tiltyard.learners.learner import build_actor
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.judging.scores import ScoreTracker


def paying(reward_at, resets=1, **options):
    """Episodes of 5 ticks, 4 at a time, worth `reward_at(step)`. Groups get nothing.

    After that many `resets` all models earn the same, which leaves it to training's scores.
    """

    def event_at(tick_number):
        def event(tick):
            steps = tick.steps["Test"]
            steps.group_reward[:] = 0
            if steps.ended:
                steps.reward[:4] = reward_at(4 * tick_number if len(game.resets) <= resets else 0)

        return event

    game = Synthetic(events={tick: event_at(tick) for tick in range(2000)}, **options)
    return game


def config(max_steps=1000, parameters=None, **objective):
    behavior = small(max_steps=max_steps, objective={"episodes": 8} | objective)
    return {"behaviors": {"Test": behavior}, "environment_parameters": parameters}


def lessons(threshold):
    criteria = {"behavior": "Test", "measure": "progress", "threshold": threshold}
    easy = {"name": "Easy", "value": 1, "completion_criteria": criteria}
    return {"size": {"curriculum": [easy, {"name": "Hard", "value": 2}]}}


def best_step(folder):
    return read_checkpoint(folder / "ppo" / "Test" / "Test-best.pt").step


def peak(step):
    return -abs(step - 440)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_model_has_the_weights_of_the_peak(tmp_path, sign):
    game = paying(lambda step: sign * peak(step))
    result = prepare(game, tmp_path, config(minimize=sign < 0)).run().behaviors["Test"]

    best = read_checkpoint(tmp_path / "ppo" / "Test" / "Test-best.pt")
    assert best.step == 480  # the update that follows steps 400 to 480
    actor = build_actor(best.spec, best.settings)
    actor.load_state_dict(best.parts["actor"])
    assert result.best_model.read_bytes() == export(actor).SerializeToString()
    assert result.best_model.read_bytes() != result.model.read_bytes()
    assert result.score == sign * peak(0), "the play-off's, by which seeds and trials are ranked"
    status = json.loads((tmp_path / "ppo" / "run_logs" / "training_status.json").read_text())
    best = status["Test"]["best"]
    assert (best["steps"], best["score"]) == (480, sign * -440)  # in the play-off
    assert best["verdict"]["episodes"] == 10


def test_the_weights_kept_are_those_that_played(tmp_path):
    game, played = paying(peak), {}
    loop = prepare(game, tmp_path, config())
    pay = game.events[120]

    def note(tick):
        pay(tick)
        played.update(plain(dict(loop.trainers["Test"].actor.named_parameters())))

    game.events[120] = note
    loop.run()
    kept = plain(read_checkpoint(tmp_path / "ppo" / "Test" / "Test-best.pt").parts["actor"])
    assert {name: kept[name] for name in played} == played


def test_one_lucky_episode_does_not_beat_steady_play(tmp_path):
    def reward(step):
        return [60, 0, 0, 0] if step == 600 else 2 if 160 < step <= 240 else 0

    prepare(paying(reward), tmp_path, config()).run()
    assert best_step(tmp_path) == 240  # though the lucky window has the higher mean, 3.75


def test_an_easy_lesson_holds_neither_the_record_nor_the_target(tmp_path):
    game = paying(lambda step: 9 if step <= 500 else -abs(step - 780) / 100)
    result = prepare(game, tmp_path, config(parameters=lessons(0.5), target=5)).run()
    assert best_step(tmp_path) == 800
    assert result.behaviors["Test"].steps > 1000


def test_episodes_begun_in_an_easy_lesson_do_not_count_for_the_next(tmp_path):
    """The lesson changes at step 492, without a reset, so those that end at 500 were easy."""
    game = paying(lambda step: 1000 if step <= 500 else -abs(step - 780) / 100)
    result = prepare(game, tmp_path, config(parameters=lessons(0.49), target=5)).run()
    assert result.behaviors["Test"].steps > 1000
    assert best_step(tmp_path) == 800


def test_a_resumed_run_keeps_its_record(tmp_path):
    prepare(paying(peak), tmp_path, config()).run()
    prepare(paying(lambda step: -100), tmp_path, config(1500), resume=True).run()
    assert best_step(tmp_path) == 480
    prepare(paying(lambda step: 0), tmp_path, config(2000), resume=True).run()
    assert best_step(tmp_path) > 1500


def test_it_stops_at_the_target(tmp_path, caplog):
    caplog.set_level("INFO", "tiltyard")
    result = prepare(paying(lambda step: step), tmp_path, config(), target_reward=300).run()
    assert (result.finished, result.behaviors["Test"].steps) == (True, 400)  # 340 to 400
    assert "score of 370.000 has reached the target of 300" in caplog.text


def test_it_stops_on_a_noisy_plateau_but_not_on_a_noisy_slope(tmp_path):
    noise = np.random.default_rng(0)

    def steps(run_id, reward_at):
        game = paying(lambda step: reward_at(step) + noise.normal(size=4))
        loop = prepare(game, tmp_path, config(2000), run_id=run_id, patience=400)
        return loop.run().behaviors["Test"].steps

    assert 800 <= steps("flat", lambda step: min(step, 400) / 100) <= 1000
    assert steps("slope", lambda step: step / 100) > 2000


def test_a_plateau_in_an_early_lesson_does_not_cost_the_later_ones(tmp_path):
    loop = prepare(paying(lambda step: 1), tmp_path, config(2000, lessons(0.5)), patience=200)
    assert 1200 < loop.run().behaviors["Test"].steps < 2000


def test_it_stops_at_the_time_limit(tmp_path):
    result = prepare(Synthetic(), tmp_path, config(10**9), time_limit="0.05s").run()
    assert result.finished
    assert result.behaviors["Test"].model.is_file()


@pytest.mark.parametrize(
    ("objective", "score"),
    [({}, 1.5), ({"measure": "reward"}, 1), ({"measure": "group_reward"}, 0.5), ({"stat": "A"}, 7)],
)
def test_each_measure(tmp_path, objective, score):
    game = Synthetic(stats=(Stat("A", 7.0), Stat("B", 9.0)))
    assert prepare(game, tmp_path, config(100, **objective)).run().behaviors["Test"].score == score


def test_self_play_is_scored_by_elo(tmp_path):
    game = Synthetic(teams={"Test": [0, 0, 1, 1]})  # in which team 0 always wins
    behavior = small(self_play={"play_against_latest_model_ratio": 0})
    loop = prepare(game, tmp_path, {"behaviors": {"Test": behavior}})
    assert 1200 < loop.run().behaviors["Test"].score < loop.trainers["Test"].self_play.rating.elo


def test_quick_wins_are_not_judged_before_the_slow_losses_are_in():
    """Agent 0 wins at every tick, while nine others take 30 ticks to lose."""
    agents = AgentTable(0)
    tracker = ScoreTracker(BehaviorSettings(max_steps=1, objective={"episodes": 5}), agents)
    for tick in range(31):
        ended = np.arange(10 if tick == 30 else min(tick, 1))
        ids = np.concatenate([ended, np.arange(10)])
        steps = Steps(len(ended), ids, (), (ids == 0).astype("f4"), np.ones(len(ids), bool))
        if episodes := agents.tally(agents.assign(steps), steps)[1]:
            tracker.see_episodes(episodes, None)
        score = tracker.close_window(tick)
        assert (score is None) == (tick < 30)
    assert score.mean == pytest.approx(30 / 39)
