import json
import math

import numpy as np
import pytest

import tiltyard
from tests.playback.rival_games import always
from tiltyard.cli.main import main
from tiltyard.playback.matches.ratings import find_cycles, rate, score_interval
from tiltyard.playback.matches.results import Pairing

HANDS, FOLD = (f"pettingzoo:tests.playback.rival_games:{name}" for name in ("Hands", "Fold"))


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    """Each beats the one before it."""
    folder = tmp_path_factory.mktemp("hands")
    return [always(choice, folder) for choice in range(3)]


def play(*players, env=HANDS, options=(), episodes=10, **flags):
    result = tiltyard.match(*players, env=env, env_args=options, episodes=episodes, **flags)
    return result.wins, result.losses, result.draws


def pairing(player, opponent, wins, losses, draws=0):
    counts = {"wins": wins, "losses": losses, "draws": draws}
    shown = {"score": None, "interval": score_interval(**counts), "swapped": True}
    return Pairing(player=player, opponent=opponent, **counts, **shown)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["names=red_0+red_1+blue_0+blue_1"],  # teams, whose games count once
        ["names=red_0+red_1+blue_0+blue_1", "reward.red=group", "reward.blue=group"],
        ["names=cat+mouse"],  # a behavior for each side
        ["rounds=3"],  # zero-sum, and ended by the clock
        ["toll=0.1"],  # not zero-sum
        ["loss=0"],  # 1 against 0
        ["loss=0", "toll=1"],  # 0 against -1
        ["loss=0", "toll=-1"],  # 2 against 1
    ],
)
def test_the_better_hand_wins_every_game(hands, options):
    assert play(hands[1], hands[0], options=options, episodes=11, num_envs=3) == (11, 0, 0)
    assert play(hands[1], hands[2], options=options) == (0, 10, 0)


def test_draws_and_leads_at_the_time_limit(hands):
    assert play(hands[0], hands[0]) == (0, 0, 10)
    assert play(hands[1], hands[0], options=["rounds=3", "toll=0.1"]) == (10, 0, 0)


@pytest.mark.parametrize("options", [[], ["names=cat+mouse"], ["names=red_0+red_1+blue_0+blue_1"]])
def test_a_game_is_won_on_points(hands, options):
    options = ["rounds=4", "loss=0", *options]
    assert play(hands[1], hands[0], options=options, num_envs=3) == (10, 0, 0)
    assert play(hands[1], hands[1], options=options, num_envs=3) == (0, 0, 10)


@pytest.mark.parametrize("rounds", [[], ["rounds=3"]])
def test_how_a_win_is_paid_changes_no_result(rounds):
    results = [
        play("random", "random", options=each, episodes=90, num_envs=7, seed=1)
        for each in ([*rounds, *pay] for pay in ([], ["loss=0"], ["loss=0", "toll=1"]))
    ]
    assert results[0] == results[1] == results[2]
    assert min(results[0]) > 15


def test_sides_are_swapped(hands):
    assert play(hands[1], "random", options=["first_wins=true"]) == (5, 5, 0)


def test_with_more_teams_each_player_is_both_the_one_and_the_many(hands):
    options = ["names=player_0+player_1+player_2", "first_wins=true"]
    assert play(hands[0], hands[0], options=options, episodes=12) == (6, 6, 0)


def test_a_turn_based_game_counts_wins_before_ones_first_turn(hands):
    assert play(hands[1], hands[0], env=FOLD) == (10, 0, 0)
    assert play(hands[1], hands[2], env=FOLD, num_envs=2) == (0, 10, 0)


def test_models_that_fit_one_side_each_keep_it(hands, tmp_path):
    keeper, game = always(1, tmp_path, size=2), {"env": HANDS, "env_args": ["names=kicker+keeper"]}
    result = tiltyard.match(keeper, hands[0], episodes=10, **game)
    assert (result.wins, result.pairings[0].swapped) == (10, False)
    with pytest.raises(tiltyard.RunError, match="cannot play this behavior"):
        tiltyard.match(hands[1], hands[0], **game)


def test_a_game_that_never_ends_is_cut(hands):
    result = tiltyard.match(hands[0], "random", env=HANDS, env_args=["rounds=0"], max_decisions=7)
    assert result.capped == result.wins + result.losses + result.draws == 10
    assert play(hands[0], hands[0], options=["rounds=0", "toll=0.1"], max_decisions=7) == (0, 0, 10)


def test_mistakes_are_explained(hands):
    with pytest.raises(tiltyard.GameError, match="needs two teams"):
        tiltyard.match("random", "random", env="game:ball")
    with pytest.raises(tiltyard.ConfigError, match="add: random"):
        tiltyard.match(hands[0], env=HANDS)


def test_the_command_shows_a_cycle(hands, capsys):
    assert main(["match", *hands, "--env", HANDS, "--episodes", "10"]) == 0
    assert (
        f"A cycle: {hands[0]} beats {hands[2]}, which beats {hands[1]}" in capsys.readouterr().out
    )
    words = "--env", HANDS, "--episodes=300", "--seed=1", "--json"
    assert main(["match", hands[1], "random", *words]) == 0
    result = json.loads(capsys.readouterr().out)
    assert all(60 < result[key] < 140 for key in ("wins", "losses", "draws"))
    assert result["interval"][0] < result["score"] < result["interval"][1]


def test_rewards_cannot_rank_a_model_that_plays_both_sides(tmp_path):
    config = {"default_settings": {"max_steps": 20}}
    run = tiltyard.train(config, env=HANDS, results_dir=tmp_path).folder
    with pytest.raises(tiltyard.ConfigError, match="tiltyard match"):
        tiltyard.evaluate(run, rank=True)


def test_a_checkpoint_plays_beside_its_runs_other_models(tmp_path):
    game = {"env": HANDS, "env_args": ["names=kicker+keeper"], "results_dir": tmp_path}
    run = tiltyard.train({"default_settings": {"max_steps": 20}}, **game).folder
    scores = tiltyard.evaluate(run / "keeper/checkpoint.pt", episodes=3).scores
    assert {each.model.name for each in scores} == {"checkpoint.pt", "kicker.onnx"}


def test_a_runs_tournament_is_in_its_report(tmp_path):
    own = {"max_steps": 300, "checkpoint_interval": 200, "summary_freq": 100, "self_play": {}}
    run = tiltyard.train({"default_settings": own}, env="game:duel", results_dir=tmp_path).folder
    with pytest.raises(tiltyard.ConfigError, match="tiltyard match"):
        tiltyard.evaluate(run, rank=True)
    assert "Tournament" not in tiltyard.report(run).read_text()
    result = tiltyard.match(run, episodes=10)
    names = {file.stem for file in run.glob("Duel/*.onnx")} | {"random"}
    assert {each.player for each in result.ratings} - {"best"} == names
    page = tiltyard.report(run).read_text().partition("Tournament")[2]
    assert all(name in page for name in names)
    tiltyard.train(resume=True, max_steps=600, results_dir=tmp_path, run_id=run.name)
    assert "newer models have been saved by ppo" in tiltyard.report(run).read_text("utf-8")


def test_without_draws_the_interval_is_clopper_and_pearsons():
    assert score_interval(10, 0, 0) == pytest.approx((0.025 ** (1 / 10), 1), abs=0.01)
    assert score_interval(7, 13, 0) == pytest.approx((0.1539, 0.5922), abs=0.005)
    assert score_interval(0, 0, 0) == (0, 1)


@pytest.mark.parametrize("chances", [(0.5, 0.5, 0), (0.9, 0.02, 0.08), (0.1, 0.2, 0.7)])
@pytest.mark.parametrize("games", [6, 20])
def test_the_interval_holds_its_coverage(chances, games):
    """Exactly, by summing over every result that is at all likely."""
    truth, held = chances[0] + chances[2] / 2, 0.0
    for wins, losses in np.ndindex(games + 1, games + 1):
        if (draws := games - wins - losses) >= 0:
            chance = math.comb(games, wins) * math.comb(games - wins, losses)
            chance *= math.prod(p**n for p, n in zip(chances, (wins, losses, draws), strict=True))
            if chance > 1e-4:
                low, high = score_interval(wins, losses, draws)
                held += chance * (low <= truth <= high)
    assert 0.95 <= held <= 1


def test_ratings_recover_known_odds():
    # Odds of 3 to 1 are 400 log10(3) = 190.8 points, and they multiply along a chain.
    games = [pairing("a", "b", 7500, 2500), pairing("b", "c", 7000, 2000, 1000)]
    ratings = rate(["c", "a", "b"], [*games, pairing("a", "c", 9000, 1000)])
    assert [each.player for each in ratings] == ["a", "b", "c"]
    assert [each.rating for each in ratings] == pytest.approx([1390.8, 1200, 1009.2], abs=0.3)
    # Of two players, each is half the gap away: 173.7 / sqrt(400 / 4) / 2 is one standard error.
    low, high = rate(["a", "b"], [pairing("a", "b", 200, 200)])[0].interval
    assert high - low == pytest.approx(2 * 1.96 * 8.69, rel=0.1)


def test_a_clean_sweep_is_finite_and_luck_is_no_cycle():
    sweeps = [pairing("a", "b", 500, 0), pairing("b", "c", 500, 0), pairing("a", "c", 500, 0)]
    assert all(math.isfinite(each.rating) for each in rate("abc", sweeps))
    close = [pairing("a", "b", 6, 4), pairing("b", "c", 6, 4), pairing("a", "c", 4, 6)]
    assert find_cycles("abc", sweeps) == find_cycles("abc", close) == ()
