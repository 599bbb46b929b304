"""The fast path checks itself when a learner is built."""

from dataclasses import replace

import pytest
import torch

from tests.learners.harness import make_trainer, play
from tests.networks.shapes import CONTINUOUS, HYBRID, MEMORY
from tests.training.synthetic import plain
from tiltyard.learners import policy_gradient
from tiltyard.learners.fast import on_policy
from tiltyard.learners.fast.gradient import Gradient
from tiltyard.networks import layer_norm


def trained(**settings):
    trainer = make_trainer(**settings)
    play(trainer, 20)
    trainer.learn_if_due()
    return trainer.checkpoint().parts


@pytest.mark.parametrize("kind", ["ppo", "sac"])
def test_a_wrong_backward_form_gives_a_warning_and_autograds_result(monkeypatch, caplog, kind):
    def skips_the_normalising(x, weight, bias):
        result, backward = right.fast(x, weight, bias)
        return result, lambda grad, *wanted: (backward(grad, *wanted), [grad])[1]

    settings = {"kind": kind, "actions": CONTINUOUS, "network": {"layer_norm": True}}
    right, expected = layer_norm.layer_norm, trained(**settings)
    assert not caplog.messages
    monkeypatch.setattr(layer_norm, "layer_norm", replace(right, fast=skips_the_normalising))
    torch.testing.assert_close(trained(**settings), expected, atol=1e-4, rtol=1e-2)
    assert "The fast gradient is wrong for actor.body.layers.0.weight" in caplog.text


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("clipped_gradient", lambda *given: on_policy.clipped_gradient(*given[:3], clip=99)),
        ("shares", lambda rows, valid: 1 / rows),
    ],
    ids=["no clipping", "padding counts"],
)
def test_the_check_sees_faults_that_a_first_minibatch_would_hide(monkeypatch, name, fault):
    monkeypatch.setattr(policy_gradient, name, fault)
    learner = make_trainer(actions=HYBRID, network={"memory": MEMORY}).learner
    assert learner.policy_gradient.fast is None
    assert learner.critic_gradient.fast is not None


def test_the_check_leaves_no_trace_in_a_seeded_run(monkeypatch):
    checked = plain(trained())
    monkeypatch.setattr(Gradient, "_try", lambda self, fast, example: setattr(self, "fast", fast))
    assert plain(trained()) == checked
