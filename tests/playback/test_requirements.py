import json
from functools import partial

import gymnasium
import pytest

import tiltyard
from benchmarks.harness.signs import Signs, perfect
from tests.playback.rival_games import always
from tests.playback.test_evaluation import use_game
from tests.training.synthetic import Synthetic, fail_with
from tiltyard.cli.main import main
from tiltyard.envs.environment import GameClosed

gymnasium.register("Signs-v0", Signs)
PERFECT, HANDS = "benchmarks.harness.signs:perfect", "pettingzoo:tests.playback.rival_games:Hands"


@pytest.mark.parametrize(
    ("requirement", "status"),
    [
        ("mean_reward>=4", 0),
        (" mean_reward > 4 ", 3),
        ("mean_length==4", 0),
        ("interval_low>=4", 0),
        ("right>=1", 0),
        ("stats.right<1", 3),
        ("stats.seldom>0", 3),
        ("Signs-v0/action_change_rate<=0.1", 3),
    ],
)
def test_the_exit_status_says_whether_all_are_met(capfd, requirement, status):
    command = ["evaluate", PERFECT, "--env=gym:Signs-v0", "--episodes=10", "--seed=0"]
    command += ["--require", "episodes==10", "--require", requirement]
    assert main(command) == status
    assert capfd.readouterr().out.splitlines()[-1].startswith("Not met" if status else "Met")
    assert main([*command, "--json"]) == status
    result = json.loads(capfd.readouterr().out)
    assert (
        [x["met"] for x in result["requirements"]] == [True, result["passed"]] == [True, not status]
    )


@pytest.mark.parametrize(
    ("requirement", "cause"),
    [
        ("mean_rewrd>=1", "Did you mean 'mean_reward'"),
        ("mean_reward", "put it in quotes"),
        ("mean_reward=>1", "a number"),
        ("mean_reward>=nan", "a number"),
        ("difference_low>0", "second model"),
        ("sweep.mean_reward>0", "needs --sweep"),
    ],
)
def test_a_mistake_is_found_before_the_game_starts(requirement, cause):
    with pytest.raises(tiltyard.ConfigError, match=cause):
        tiltyard.evaluate("random", env="NoSuchBuild", require=requirement)


@pytest.mark.parametrize(
    ("name", "cause"), [("rigth", "Did you mean 'right'"), ("action_jump", "There are: .*right")]
)
@pytest.mark.parametrize("episodes", [3, 10**9])
def test_a_statistic_that_the_game_lacks_is_an_error(name, cause, episodes):
    with pytest.raises(tiltyard.ConfigError, match=cause):
        tiltyard.evaluate("random", env=Signs, require=f"{name}>0", episodes=episodes)


def test_each_behavior_must_meet_it_unless_one_is_named():
    game = {"env": HANDS, "env_args": ["names=cat+mouse", "first_wins=true"], "episodes": 3}
    result = tiltyard.evaluate("random", **game, require=["mean_reward>0", "cat/mean_reward>0"])
    checks = [(each.behavior, each.value, each.met) for each in result.requirements]
    assert checks == [("cat", 1, True), ("mouse", -1, False), ("cat", 1, True)]


@pytest.mark.parametrize("names", ["player_0+player_1", "cat+mouse"])
def test_win_rates_are_counted_when_one_is_required(names, capfd):
    game = ["--env", HANDS, "--episodes=120", "--env-args", f"names={names}", "first_wins=true"]
    met = ["win_rates.0==1", "win_rates.0_low>0.9", "win_rates.1.losses==120", "win_rate>=0"]
    for texts, status in [(met, 0), (["win_rate>=0.4"], 3), (["win_rates.2>0"], 1)]:
        assert main(["evaluate", "random", *(f"--require={x}" for x in texts), *game]) == status
    out, err = capfd.readouterr()
    assert "Team 0 won      100% (97% to 100%), with 0% drawn" in out
    assert "names no statistic" in err


def test_a_game_without_sides_has_no_win_rate():
    with pytest.raises(tiltyard.ConfigError, match="names no statistic"):
        tiltyard.evaluate("random", env=Signs, require="win_rate>0", episodes=3)


def test_every_part_of_an_evaluation_can_be_required(tmp_path):
    parts = {
        "sweep": {"first_wins": [0, 1]},
        "baseline": True,
        "worst": 1,
        "without": "observation",
    }
    texts = ["sweep.win_rates.0<0.9", "baseline.episodes==30", "worst.reward>=0"]
    texts += ["sensors.observation.fall==0"]
    options = {"env": HANDS, "episodes": 30, "output": tmp_path / "worst", "require": texts}
    checks = tiltyard.evaluate(always(0, tmp_path), **parts, **options).requirements
    assert [(x.value, x.met) for x in checks] == [
        *[(0, True), (1, False)],  # always a draw, and then always a win
        *[(30, True), (0, True), (0, True)],
    ]


def test_a_game_that_closes_early_meets_nothing(monkeypatch):
    use_game(Synthetic(events={18: fail_with(GameClosed)}), monkeypatch)
    result = tiltyard.evaluate("random", require="mean_reward>0")
    assert (result.mean_reward > 0, result.passed) == (True, False)


def left(observation):
    return 0


@pytest.mark.parametrize("copies", [1, 7])
def test_luck_cancels_out_of_a_comparison(copies):
    options = {"env": partial(Signs, luck=1000), "num_envs": copies, "seed": 0, "quiet": True}
    result = tiltyard.evaluate(perfect, left, perfect, require="difference_low>2", **options)
    worse, same = result.comparisons
    low, high = worse.interval
    assert low < 4 - (1 / 2 + 1 / 4 + 1 / 8 + 1 / 16) < high < low + 0.7
    assert worse.difference == pytest.approx(result.mean_reward - worse.score.mean_reward)
    assert (same.difference, same.interval) == (0, (0, 0))
    assert [each.met for each in result.requirements] == [True, False]


def test_a_vector_env_is_compared_on_the_same_seeds():
    game = gymnasium.vector.SyncVectorEnv([partial(Signs, luck=10)] * 3)
    (same,) = tiltyard.evaluate("random", "random", env=game, episodes=12).comparisons
    assert same.interval == (0, 0)


def test_the_command_names_the_better_model(capfd):
    assert main(["evaluate", "random", PERFECT, "--env=gym:Signs-v0", "--seed=0"]) == 0
    assert f"{PERFECT} is the better." in capfd.readouterr().out
    assert main(["evaluate", "random", "random", "--env", HANDS]) == 1
    assert "Compare them with tiltyard match" in capfd.readouterr().err
