from collections import Counter

import numpy as np
import pytest

from tests.training.synthetic import SPEC, Synthetic, run
from tiltyard.acting.policy import Policy
from tiltyard.acting.seats import UNRATED, Lineup, Seats
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.learners.learner import build_actor
from tiltyard.training.league import Rating
from tiltyard.training.matchmaking import priorities

NEVER = 10**6


def trained(folder, steps=200, **self_play):
    """Team 0 wins every game, and each lasts five ticks."""
    game = Synthetic(teams={"Test": [0, 1, 0, 1]})
    timing = {"save_steps": NEVER, "swap_steps": 0, "team_change": NEVER}
    behavior = {"trainer_type": "auto", "max_steps": steps, "self_play": timing | self_play}
    return run(game, folder, {"default_settings": behavior}).trainers["Test"]


def test_hard_opponents_are_met_most():
    beaten, even, hard = (Rating(0, recent=x) for x in ([1] * 12, [], [-1] * 4))
    # They have won 2 of 16, half, and 6 of 8, with the four draws that each starts with.
    squares = np.array([1 / 64, 1 / 4, 9 / 16])
    assert priorities([beaten, even, hard]) == pytest.approx(squares / squares.sum())


def test_against_itself_every_team_learns_and_no_rating_moves(tmp_path):
    trainer = trained(tmp_path, play_against_latest_model_ratio=1)
    assert Counter(trainer.stats.recent_rewards) == {1: 20, -1: 20}
    assert trainer.self_play.rating.elo == 1200


def test_a_snapshot_keeps_its_rating_and_the_winner_gains(tmp_path):
    self_play = trained(tmp_path, play_against_latest_model_ratio=0).self_play
    (snapshot,), rating = self_play.snapshots, 1200
    lost, drawn, won = snapshot.rating.losses_draws_wins
    assert (lost, drawn, snapshot.rating.elo) == (0, 0, 1200)
    assert won >= 15
    for _ in range(2 * won):  # each of a group's two agents
        rating += 4 * (1 - 1 / (1 + 10 ** ((1200 - rating) / 400)))
    assert self_play.rating.elo == pytest.approx(rating)


def test_snapshots_are_kept_from_the_whole_run(tmp_path):
    options = {"save_steps": 10, "window": 8, "play_against_latest_model_ratio": 0}
    self_play = trained(tmp_path, 1_000, **options).self_play
    # The rating only rises, so it dates each snapshot.
    ages = [(x.rating.elo - 1200) / (self_play.rating.elo - 1200) for x in self_play.snapshots]
    assert len(ages) == 8
    assert ages == sorted(ages)
    assert ages[0] < 0.7 < 0.98 < ages[-1]


def test_an_agent_keeps_its_player_until_its_episode_ends():
    actor, game = build_actor(SPEC, BehaviorSettings()), Synthetic(teams={"Test": [0, 1]})
    seats = Seats(actor, lambda each: Policy(each, np.random.default_rng(0)), {})
    learned, lineups = [], []

    def learner(steps):
        learned.append(steps.team[steps.ended :].tolist())
        return steps.idle_actions(SPEC.actions)

    game.reset()
    for tick in range(7):
        if tick == 2:
            seats.load(Lineup(4, 1, actor.snapshot()))
        game.send({"Test": seats.act(game.receive().steps["Test"], learner)})
        lineups.append(seats.take()[1].tolist()[-2:])
    assert learned == [[0, 1]] * 5 + [[1]] * 2
    assert lineups == [[UNRATED, UNRATED]] * 5 + [[UNRATED, 4]] * 2


@pytest.mark.parametrize(
    ("first_teams", "first", "appears", "has_self_play"),
    [
        ([0, 0], {}, 0, True),
        ([0, 0], {}, 30, False),  # after the first has been set up without it
        ([0, 0], {"self_play": None}, 0, False),
        ([0, 0], {"trainer_type": "ppo"}, 0, False),
        ([0, 1], {}, 30, True),
    ],
)
def test_only_teams_that_self_play_can_steer_count_as_opponents(
    tmp_path, first_teams, first, appears, has_self_play
):
    teams, auto = {"Second": [1, 1], "First": first_teams}, {"trainer_type": "auto"}
    auto |= {"max_steps": 50, "hyperparameters": {"group_credit": False}}
    game = Synthetic(dict.fromkeys(teams, SPEC), teams, appears={"Second": appears})
    first = first | {"max_steps": 50} if "trainer_type" in first else auto | first
    loop = run(game, tmp_path, {"behaviors": {"First": first, "Second": auto}})
    assert bool(loop.trainers["Second"].self_play) == has_self_play
