"""The model to ship, in a game whose score the test sets by hand in the policy's weights."""

import json

import numpy as np
import pytest

import tiltyard
from tests.training.experts import Point, aim
from tests.training.synthetic import prepare, small
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.errors import GameError
from tiltyard.learners.learner import Learner
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.judging import shipping

STEPS = 3000


def skill(model):
    """1 for a model that always names the target's side, and -1 for one that never does."""
    policy, targets = FrozenPolicy(model, Point.spec, np.random.default_rng(0)), np.float32([-1, 1])
    seen = np.tile(targets, 50)[:, None]
    named = policy.act([seen], None, np.zeros((100, 0), "f4")).actions.discrete
    return float(np.mean((2 * named - 1) * seen))


@pytest.fixture
def train(tmp_path, monkeypatch):
    def train(kind, skill_at, game=None, resume=False, **settings):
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
        loop = prepare(
            game or aim(0, Point), tmp_path, {"behaviors": {"Aim": behavior}}, resume=resume
        )
        return loop.run().behaviors["Aim"]

    learn = Learner.update
    return train


def test_the_best_model_is_the_final_one_if_that_has_only_just_become_good(train, log):
    result = train("ppo", lambda step: int(step > STEPS - 100))
    assert skill(result.best_model) == skill(result.model) == 1
    assert f"The model to ship is {result.model}. It scores 1.000 over" in log.messages[-1]


def test_ppo_keeps_its_final_weights_and_names_the_best_model(train, log):
    result = train("ppo", lambda step: 1 if step < STEPS - 100 else -1)
    assert (skill(result.best_model), skill(result.model)) == (1, -1)
    assert f"The model to ship is {result.best_model}, from step" in log.messages[-1]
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
@pytest.mark.parametrize(("falls_at", "final_is_best"), [(2000, False), (STEPS + 99, True)])
def test_trainings_scores_choose_if_there_can_be_no_play_off(train, error, falls_at, final_is_best):
    def reset():
        if resets:
            raise error
        resets.append(first_reset())

    game, resets = aim(0, Point), []
    first_reset, game.reset = game.reset, reset
    result = train("ppo", lambda step: 1 if step < falls_at else -1, game)
    assert skill(result.best_model) == 1
    status = json.loads((result.model.parent / "run_logs" / "training_status.json").read_bytes())
    assert (status["Aim"]["best"]["steps"] == result.steps) == final_is_best


def test_episodes_too_long_for_the_play_off_are_compared_as_far_as_they_got(
    train, log, monkeypatch
):
    def skill_at(step):
        monkeypatch.setattr(Point, "time_limit", 4 if step < STEPS - 100 else 10**9)
        return 1 if step < STEPS - 100 else -1

    monkeypatch.setattr(shipping, "_LEAST_SECONDS", 0.5)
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
