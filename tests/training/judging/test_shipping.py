"""The model to ship, in a game whose score the test sets by hand in the policy's weights."""

import json
import re

import numpy as np
import pytest

import tiltyard
from tests.training.experts import Point, aim
from tests.training.synthetic import prepare, small
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.envs.environment import Stat
from tiltyard.envs.games.game import GameEnvironment
from tiltyard.errors import GameError
from tiltyard.learners.learner import Learner
from tiltyard.playback.lookup import find_models
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.delivery import deliver
from tiltyard.training import loop
from tiltyard.training.trainer import Trainer

STEPS = 3000


def skill(model):
    """1 for a model that always names the target's side, and -1 for one that never does."""
    policy, targets = FrozenPolicy(model, Point.spec, np.random.default_rng(0)), np.float32([-1, 1])
    seen = np.tile(targets, 50)[:, None]
    named = policy.act([seen], None, np.zeros((100, 0), "f4")).actions.discrete
    return float(np.mean((2 * named - 1) * seen))


@pytest.fixture
def train(tmp_path, monkeypatch):
    def train(kind, skill_at, game=None, resume=False, flags=(), **settings):
        """`skill_at(step)` is 1, 0 or -1, or None to leave the weights alone."""

        def update(self, batch, step):
            result = learn(self, batch, step)
            if (wanted := skill_at(step)) is not None:
                for parameter in self.actor.parameters():
                    parameter.detach().zero_()
                self.actor.body.layers[0].weight.detach()[:2, 0] = self.actor.logits.bias.new(
                    [9, -9]
                )
                self.actor.logits.weight.detach()[1, :2] = (
                    self.actor.logits.bias.new([9, -9]) * wanted
                )
            return result

        own = {"learning_rate": 1e-9, "num_epoch": 1}
        network = {"num_layers": 1, "layer_norm": False, "normalize": False}
        given = {"max_steps": STEPS, "objective": {"episodes": 40}} | settings
        behavior = small(kind, hyperparameters=own, network_settings=network, **given)
        monkeypatch.setattr(Learner, "update", update)
        prepared = prepare(
            game or aim(0, Point),
            tmp_path,
            {"behaviors": {"Aim": behavior}},
            resume=resume,
            **dict(flags),
        )
        return prepared.run().behaviors["Aim"]

    learn = Learner.update
    return train


def test_the_best_model_is_the_final_one_if_that_has_only_just_become_good(train, log):
    result = train("ppo", lambda step: int(step > STEPS - 100))
    assert skill(result.best_model) == skill(result.model) == 1
    assert f"The model to ship is {result.model}. It scores 1.000 over" in log.messages[-1]


def test_a_round_of_straight_wins_does_not_end_the_play_off(train, log):
    train("ppo", lambda step: 1)
    assert int(re.search(r"It scores 1.000 over (\d+)", log.messages[-1])[1]) >= 40


def test_ppo_keeps_its_final_weights_and_names_the_best_model(train, log):
    result = train("ppo", lambda step: 1 if step < STEPS - 100 else -1)
    assert (skill(result.best_model), skill(result.model)) == (1, -1)
    assert f"The model to ship is {result.best_model}, from step" in log.messages[-1]
    run = result.model.parent
    assert find_models(run, {}, best=False).models["Aim"].path == result.best_model
    assert skill(tiltyard.export(run, run / "again.onnx")) == 1
    assert skill(tiltyard.export(run / "Aim/checkpoint.pt", run / "last.onnx")) == -1
    train("ppo", lambda step: None, resume=True)  # with no steps left
    assert f"The model to ship is {result.best_model}, from step" in log.messages[-1]


def test_auto_ships_and_saves_earlier_weights_if_the_last_update_ruined_them(train):
    result = train("auto", lambda step: 1 if step < STEPS - 100 else -1)
    assert skill(result.best_model) == skill(result.model) == result.score == 1
    tiltyard.export(result.model.parent, exported := result.model.with_name("again.onnx"))
    assert skill(exported) == 1


def test_a_checkpoint_is_shipped_if_no_window_closed_on_good_weights(train):
    settings = {"objective": {"episodes": 10_000}, "checkpoint_interval": 1000}
    assert skill(train("auto", lambda step: 1 if step < 2200 else -1, **settings).model) == 1


def test_auto_goes_back_after_a_collapse_and_carries_on(train, log):
    result = train(
        "auto", lambda step: 1 if 500 < step < 1000 else -1 if 1000 < step < 1100 else None
    )
    assert log.text.count("so it goes back to its weights of step") == 1
    assert result.mean_reward == skill(result.model) == 1


def test_it_does_not_keep_going_back_to_weights_that_fall_again(train, log):
    result = train("auto", lambda step: 1 if step < 1000 else -1)
    assert log.text.count("so it goes back to its weights of step") == 1
    assert skill(result.model) == 1


def test_the_lower_score_wins_if_the_objective_says_so(train):
    objective = {"episodes": 40, "minimize": True}
    assert (
        skill(train("auto", lambda step: -1 if step < 2900 else 1, objective=objective).model) == -1
    )


@pytest.mark.parametrize("error", [GameError("It crashed."), KeyboardInterrupt()])
@pytest.mark.parametrize("falls_at", [2000, STEPS - 100])
def test_the_best_model_stays_if_there_can_be_no_play_off(train, error, falls_at):
    def reset():
        if resets:
            raise error
        resets.append(first_reset())

    game, resets = aim(0, Point), []
    first_reset, game.reset = game.reset, reset
    result = train("ppo", lambda step: 1 if step < falls_at else -1, game)
    assert skill(result.best_model) == 1
    status = json.loads((result.model.parent / "run_logs" / "training_status.json").read_bytes())
    assert status["Aim"]["best"]["steps"] < result.steps


def test_episodes_too_long_for_the_play_off_are_compared_as_far_as_they_got(
    train, log, monkeypatch
):
    def skill_at(step):
        monkeypatch.setattr(Point, "time_limit", 4 if step < STEPS - 100 else 10**9)
        return 1 if step < STEPS - 100 else -1

    monkeypatch.setattr(loop, "play_off_seconds", lambda _: 0.5)
    result = train("auto", skill_at)
    assert skill(result.model) == 1
    assert "cut short after" in log.messages[-1]


def test_a_finished_run_resumes_as_refined_as_it_ended(train):
    result = train("auto", lambda step: None)
    path = result.model.parent / "Aim" / "checkpoint.pt"
    before = read_checkpoint(path).parts["actor"]["logits.weight"]
    stopped = {"objective": {"episodes": 40, "target": -9}, "max_steps": 10**6}
    train("auto", lambda step: None, resume=True, **stopped)
    after = read_checkpoint(path)
    assert after.progress["is_refining"] > 0.7
    assert after.parts["actor"]["logits.weight"].norm() >= 0.99 * before.norm()


@pytest.mark.parametrize(("skills", "wanted"), [((1, -1), 1), ((0, 1), 1)])
def test_a_run_that_is_stopped_just_after_an_update_has_a_play_off_too(
    train, monkeypatch, skills, wanted
):
    def learn_if_due(self):
        learn(self)
        if self.step > 2000 and self.updates > counts.setdefault("then", self.updates):
            raise KeyboardInterrupt

    counts, learn = {}, Trainer.learn_if_due
    monkeypatch.setattr(Trainer, "learn_if_due", learn_if_due)
    result = train("auto", lambda step: skills["then" in counts])
    assert result.steps < STEPS
    assert skill(result.model) == skill(result.best_model) == wanted


@pytest.mark.parametrize("kind", ["ppo", "auto"])
def test_a_fall_after_a_resume_does_not_cost_the_best_model(train, kind):
    train(kind, lambda step: 1)
    result = train(kind, lambda step: -1, resume=True, max_steps=2 * STEPS, keep_checkpoints=1)
    assert skill(result.best_model) == 1


def test_the_weights_that_a_run_started_from_are_among_its_models(train):
    train("auto", lambda step: 1)
    flags = {"initialize_from": "ppo", "run_id": "second"}
    assert skill(train("auto", lambda step: -1, flags=flags, max_steps=300).model) == 1


@pytest.mark.parametrize("agents", [1, 8])
def test_a_game_without_episodes_ships_its_best_checkpoint(train, monkeypatch, agents):
    monkeypatch.setattr(Point, "time_limit", 10**9)
    monkeypatch.setattr(loop, "play_off_seconds", lambda _: 0.5)
    game = GameEnvironment(Point(agents, np.random.default_rng(0)), 0)
    settings = {"max_steps": 900, "checkpoint_interval": 300}
    assert skill(train("auto", lambda step: 1 if step < 500 else -1, game, **settings).model) == 1


def test_a_model_that_never_reports_the_objectives_statistic_loses(train):
    def receive():
        steps = (tick := plain_receive()).steps["Aim"]
        tick.stats = [Stat("Lap time", 3.0)] * int((steps.reward[: steps.ended] > 0).sum())
        return tick

    game = aim(0, Point)
    plain_receive, game.receive = game.receive, receive
    objective = {"stat": "Lap time", "minimize": True, "episodes": 40}
    result = train("auto", lambda step: 1 if step < 2000 else -1, game, objective=objective)
    assert skill(result.model) == 1


def test_a_round_in_which_a_player_is_lost_is_played_again(train):
    def receive():
        tick = plain_receive()
        if len(resets) == 2:  # the final weights' first round
            tick.lost_players, tick.steps["Aim"].reward[:] = [0], -9
        return tick

    game, resets = aim(0, Point), []
    plain_receive, plain_reset, game.receive = game.receive, game.reset, receive
    game.reset = lambda: resets.append(plain_reset())
    assert skill(train("ppo", lambda step: int(step > STEPS - 100), game).best_model) == 1


def test_the_run_is_saved_before_the_play_off_and_the_winner_is_delivered(train, tmp_path):
    def reset():
        saved.append((tmp_path / "ppo" / "Aim" / "checkpoint.pt").is_file())
        plain_reset()

    game, saved = aim(0, Point), []
    plain_reset, game.reset = game.reset, reset
    flags = {"export_path": str(tmp_path / "Assets")}
    train("ppo", lambda step: 1 if step < STEPS - 100 else -1, game, flags=flags)
    assert saved[:2] == [False, True]
    assert skill(tmp_path / "Assets" / "Aim.onnx") == 1
    deliver(tmp_path / "ppo" / "Aim.onnx", tmp_path / "Later")  # as seeds and searches do
    assert skill(tmp_path / "Later" / "Aim.onnx") == 1
    assert skill(tmp_path / "ppo" / "Aim.onnx") < 1
