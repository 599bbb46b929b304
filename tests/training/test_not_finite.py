"""NaN and infinity, from the game and from updates."""

import numpy as np
import pytest
import torch

from tests.learners.harness import make_trainer, play, poison_next_step
from tests.networks.shapes import CONTINUOUS, HYBRID
from tests.training.synthetic import SPEC, Synthetic, plain, prepare, run, small
from tiltyard.acting.nan_filter import NanFilter
from tiltyard.envs.environment import Stat, Steps
from tiltyard.errors import GameError, RunError
from tiltyard.learners.ppo import PPO
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.rollback import is_finite


def spoil(row=2, column="observation", value=np.nan):
    def event(tick):
        steps = tick.steps["Test"]
        if column == "observation":
            steps.observations[0][row, 1] = value
        else:
            getattr(steps, column)[row] = value

    return event


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
@pytest.mark.parametrize(
    ("event", "complaint"),
    [
        (spoil(), "nan in sensor 'vector' at [1]"),
        (spoil(column="reward", value=np.inf), "inf in its reward"),
        (spoil(column="group_reward"), "nan in its group reward"),
    ],
)
def test_one_bad_value_costs_one_episode(tmp_path, caplog, kind, event, complaint):
    game = Synthetic(events={32: event})
    pace = {"steps_per_update": 20} if kind == "sac" else {}
    loop = run(game, tmp_path, {"default_settings": small(kind, hyperparameters=pace)})
    trainer = loop.trainers["Test"]

    (warning,) = caplog.messages
    assert warning.startswith(f"Agent 2 of 'Test' (player 0) sent {complaint}.")
    assert trainer.step == 4 * (game.ticks - 1) - 4  # the steps into ticks 32 to 35
    assert len(trainer.stats.recent_rewards) == 4 * ((game.ticks - 1) // 5) - 1
    assert is_finite(trainer.checkpoint().parts)
    assert all(np.isfinite(sent["Test"].continuous).all() for sent in game.actions)
    assert {len(sent["Test"].discrete) for sent in game.actions} == {4}


@pytest.mark.parametrize(("row", "steps_lost"), [(2, 1), (6, 5)])
def test_at_a_boundary_only_the_episode_with_the_bad_row_is_lost(tmp_path, row, steps_lost):
    game = Synthetic(events={30: spoil(row)})  # agent 2's last row, or its next first one
    trainer = run(game, tmp_path).trainers["Test"]
    assert trainer.step == 4 * (game.ticks - 1) - steps_lost
    assert len(trainer.stats.recent_rewards) == 4 * ((game.ticks - 1) // 5) - 1


def test_values_that_keep_coming_stop_the_run_but_rare_ones_never_do(tmp_path):
    config = {"default_settings": small(max_steps=1500, hyperparameters={"buffer_size": 500})}
    rare = Synthetic(events=dict.fromkeys(range(2, 999, 20), spoil()))
    assert prepare(rare, tmp_path, config, run_id="rare").run().finished
    with pytest.raises(GameError, match=r"sensor 'vector'.*too often"):
        run(Synthetic(events=dict.fromkeys(range(200, 999), spoil())), tmp_path, config)
    assert is_finite(read_checkpoint(tmp_path / "ppo" / "Test" / "checkpoint.pt").parts)


def test_on_request_the_first_one_stops_the_run(tmp_path):
    with pytest.raises(GameError, match="Agent 2 of 'Test'"):
        run(Synthetic(events={31: spoil()}), tmp_path, on_nan="stop")
    assert read_checkpoint(tmp_path / "ppo" / "Test" / "checkpoint.pt").step == 120


def test_an_absent_agent_keeps_to_its_mask_and_returns_though_its_episode_never_ends():
    screen, absences = NanFilter("Test", SPEC, strict=False), 0
    for tick in range(1100):
        seen = np.full((1, 3), 0 if tick else np.nan, "f4")
        mask = np.array([[tick % 2, 1 - tick % 2]], bool)
        steps = Steps(0, np.array([7]), (seen,), np.zeros(1, "f4"), np.zeros(1, bool), mask)
        if not screen.is_clear(steps):
            absences += 1
            actions = screen.complete(steps, screen.admit(steps)[0], None)
            assert mask[0, actions.discrete[0, 0]]
    assert absences == 1001


def test_a_statistic_that_is_not_finite_is_left_out(tmp_path):
    game = Synthetic(stats=(Stat("Laps", np.nan), Stat("Laps", 3.0)))
    config = {"default_settings": small(objective={"stat": "Laps"})}
    assert prepare(game, tmp_path, config).run().behaviors["Test"].score == 3


@pytest.mark.parametrize("actions", [CONTINUOUS, HYBRID])  # SAC's fast path, and its autograd
@pytest.mark.parametrize("kind", ["ppo", "sac"])
def test_a_bad_gradient_is_undone_and_learning_goes_on(caplog, monkeypatch, kind, actions):
    pace = {"steps_per_update": 20} if kind == "sac" else {}
    trainer = make_trainer(kind, actions=actions, hyperparameters=pace)
    play(trainer, 20)
    before = plain(trainer.checkpoint().parts)
    poison_next_step(monkeypatch)
    trainer.learn_if_due()
    assert "was undone" in caplog.text
    assert plain(trainer.checkpoint().parts) == before
    assert "Losses/Policy Loss" not in trainer.stats.take()

    assert trainer.updates == 0
    play(trainer, 20, start=20)
    trainer.learn_if_due()
    after = trainer.checkpoint().parts
    assert is_finite(after)
    assert plain(after["actor"]) != before["actor"]


def test_a_run_that_keeps_diverging_stops_with_finite_weights_saved(tmp_path):
    huge = spoil(slice(None), "reward", 3e38)  # finite, unlike its square
    game = Synthetic(events=dict.fromkeys(range(32, 999), huge))
    with pytest.raises(RunError, match="keeps diverging"):
        run(game, tmp_path, {"default_settings": small(max_steps=2000)})
    checkpoint = read_checkpoint(tmp_path / "ppo" / "Test" / "checkpoint.pt")
    assert checkpoint.step > 400
    assert is_finite(checkpoint.parts)


@pytest.mark.parametrize("threaded", [False, True])
def test_ctrl_c_in_an_update_that_has_gone_wrong_still_saves(tmp_path, monkeypatch, threaded):
    def update(self, batch, step):
        self.optimizer.weights.fill_(torch.nan)
        raise KeyboardInterrupt

    monkeypatch.setattr(PPO, "update", update)
    run(Synthetic(), tmp_path, {"default_settings": small(threaded=threaded)})
    checkpoint = read_checkpoint(tmp_path / "ppo" / "Test" / "checkpoint.pt")
    assert checkpoint.step >= 80
    assert is_finite(checkpoint.parts)
