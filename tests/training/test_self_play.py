import json

import numpy as np
import pytest

from tests.networks.shapes import MEMORY
from tests.training.synthetic import SPEC, Synthetic, fail_with, plain, prepare, run, small
from tiltyard.training import league
from tiltyard.training.league import elo_change

NEVER = 10**6


def config(kind="ppo", self_play=(), **settings):
    timing = {"save_steps": 50, "swap_steps": 30, "team_change": NEVER, "window": 3}
    return {"default_settings": small(kind, self_play=timing | dict(self_play), **settings)}


def duel(**options):
    return Synthetic(teams={"Test": [0, 1, 0, 1]}, **options)


def test_elo_worked_by_hand():
    assert elo_change(1200, 1200, 1) == 0.5
    assert elo_change(1600, 1200, 0.5) == pytest.approx(0.5 - 10 / 11)
    assert elo_change(1200, 1600, 0) == pytest.approx(-1 / 11)


def test_only_the_learning_team_counts_and_a_winner_takes_points_from_its_opponent(tmp_path):
    environment = duel()
    settings = config(self_play={"play_against_latest_model_ratio": 0, "save_steps": NEVER})
    behavior = run(environment, tmp_path, settings).trainers["Test"]
    assert (behavior.step, environment.ticks) == (202, 102)
    assert set(behavior.stats.recent_rewards) == {1}

    rating = 1200
    for _ in range(2 * 20):
        rating += 1 - 1 / (1 + 10 ** ((2400 - 2 * rating) / 400))
    (snapshot,) = behavior.self_play.snapshots
    assert behavior.self_play.rating.elo == pytest.approx(rating)
    assert snapshot.rating.elo == pytest.approx(2400 - rating)


def test_games_against_itself_time_outs_and_early_deaths_move_no_rating(tmp_path):
    def time_out(tick):
        steps = tick.steps["Test"]
        steps.terminated[:] = steps.reward[:] = steps.group_reward[:] = 0

    def one_death(tick):
        tick.steps["Test"] = tick.steps["Test"].take(np.array([0, 4, 5, 6, 7]))

    for name, ratio, event in [("a", 1, None), ("b", 0, time_out), ("c", 0, one_death)]:
        environment = duel(events=dict.fromkeys(range(5, 200, 5), event) if event else {})
        settings = config(self_play={"play_against_latest_model_ratio": ratio})
        behavior = run(environment, tmp_path, settings, run_id=name).trainers["Test"]
        assert behavior.stats.recent_rewards
        assert behavior.self_play.rating.elo == pytest.approx(1200)


def rating_in(folder, pay, **teams):
    """`pay` gives each team's reward, and whether the game terminates, from the tick's number."""

    def event(number):
        def change(tick):
            for steps in tick.steps.values():
                rewards, terminates = pay(number)
                steps.reward[:], steps.group_reward[:] = np.float32(rewards)[steps.team], 0
                steps.reward[steps.ended :] *= number % 5 > 0
                steps.terminated &= terminates

        return change

    teams = teams or {"Test": [0, 1]}
    game = Synthetic(dict.fromkeys(teams, SPEC), teams, events={n: event(n) for n in range(999)})
    settings = config(self_play={"play_against_latest_model_ratio": 0, "save_steps": NEVER})
    if len(teams) > 1:
        game.events[202] = fail_with(KeyboardInterrupt())
    return run(game, folder, settings).trainers["Test"].self_play.rating.elo


def after_wins(count):
    rating = 1200
    for _ in range(count):
        rating += elo_change(rating, 2400 - rating, 1)
    return pytest.approx(rating)


@pytest.mark.parametrize("terminates", [False, True])
@pytest.mark.parametrize("teams", [{}, {"Test": [0], "Other": [1]}])
def test_the_side_with_more_points_wins_whoever_takes_the_last(tmp_path, terminates, teams):
    """Of its 40 games, the first 19 only show that the game is won on points."""
    rating = rating_in(tmp_path, lambda n: ((1, 0) if n % 5 > 1 else (0, 1), terminates), **teams)
    assert rating == after_wins(21)


def test_shaping_decides_nothing_where_the_result_is_paid(tmp_path):
    """The loser is paid more in all, and the first game and every other one run out of time."""

    def pay(number):
        return ((1, -1), True) if number % 10 == 0 else ((0, 0.9), False)

    assert rating_in(tmp_path, pay) == after_wins(20)


def test_each_agent_gets_its_own_teams_action_and_snapshots_stay_frozen(tmp_path):
    def blind(tick):
        tick.steps["Test"].observations[0][:] = 1

    environment = duel(events=dict.fromkeys(range(200), blind))
    settings = config(
        self_play={"play_against_latest_model_ratio": 0, "save_steps": NEVER},
        network_settings={"deterministic": True},
    )
    run(environment, tmp_path, settings)
    actions = np.array([each["Test"].continuous[:, 0] for each in environment.actions])
    assert len(np.unique(actions[:, [1, 3]])) == 1
    assert len(np.unique(actions[:, 0])) > 1
    assert actions[0, 0] == actions[0, 1]


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
def test_teams_take_turns_and_everything_survives_a_resume(tmp_path, kind):
    settings = config(kind, {"team_change": 120}, network_settings={"memory": MEMORY})
    if kind == "sac":
        settings["default_settings"]["hyperparameters"]["steps_per_update"] = 20
    environment = duel()
    before = run(environment, tmp_path, settings)
    behavior = before.trainers["Test"]
    assert (before.league.teams, len(environment.resets)) == ([1, 0], 2)
    assert behavior.stats.recent_rewards[-1] == -1
    weights = [plain(snapshot.weights) for snapshot in behavior.self_play.snapshots]
    assert len(weights) == 3
    assert weights[0] != weights[2]

    after = prepare(duel(), tmp_path, settings, resume=True)
    resumed = after.setup.build_trainer("Test", {"Test": SPEC}).self_play
    assert after.league.teams == [1, 0]
    assert plain(resumed.state_dict()) == plain(behavior.self_play.state_dict())
    assert not resumed.wants_team_change


def test_in_an_asymmetric_game_each_behavior_learns_in_its_turn(tmp_path):
    environment = Synthetic({"Striker": SPEC, "Goalie": SPEC}, {"Striker": [0, 0], "Goalie": [1]})
    settings = config(
        self_play={"team_change": 60, "play_against_latest_model_ratio": 1}, max_steps=100
    )
    striker, goalie = run(environment, tmp_path, settings).trainers.values()
    assert len(environment.resets) == 4
    assert (striker.step, goalie.step) == (124, 101)
    assert all(actions.keys() == {"Striker", "Goalie"} for actions in environment.actions)
    assert striker.self_play.rating.elo > 1210
    assert striker.self_play.rating.elo + goalie.self_play.rating.elo == pytest.approx(2400)


def test_frozen_models_join_the_pool_and_get_a_table(tmp_path, log):
    recurrent = {"default_settings": small(network_settings={"memory": MEMORY}, max_steps=10)}
    run(Synthetic(), tmp_path, recurrent, run_id="old")
    model = str(tmp_path / "old" / "Test.onnx")
    pool = {
        "opponents": [model],
        "play_against_latest_model_ratio": 0,
        "window": 1,
        "swap_steps": 5,
    }
    run(duel(), tmp_path, config(self_play=pool))

    status = json.loads((tmp_path / "ppo" / "run_logs" / "training_status.json").read_text())
    lost, drawn, won = status["Test"]["opponents"][model]["losses_draws_wins"]
    assert (lost, drawn) == (0, 0)
    assert 0 < won < 20  # there were 20 games, each with two winners
    assert log.messages[-2].splitlines()[-1].split()[:4] == [str(won), "0", "0", "100%"]


def test_a_learning_team_that_has_left_gives_way(tmp_path, log, monkeypatch):
    monkeypatch.setattr(league, "_PATIENCE", 10)
    environment = duel()
    environment.events = {8: lambda tick: environment.teams.update(Test=[1] * 4)}
    assert run(environment, tmp_path, config()).league.teams == [1]
    assert log.text.count("Team 0 was learning, but no longer plays") == 1


def test_a_single_team_is_warned_of_once(tmp_path, log):
    run(Synthetic(), tmp_path, config())
    assert log.text.count("has self_play but no opponent") == 1


def test_in_inference_every_team_plays_the_trained_policy(tmp_path):
    def blind(tick):
        tick.steps["Test"].observations[0][:] = 1

    settings = config(self_play={"play_against_latest_model_ratio": 0, "swap_steps": 2})
    run(duel(), tmp_path, settings)
    environment = duel(
        events=dict.fromkeys(range(20), blind) | {20: fail_with(KeyboardInterrupt())}
    )
    run(environment, tmp_path, settings, resume=True, inference=True, deterministic=True)
    assert np.ptp([each["Test"].continuous for each in environment.actions]) < 1e-7
