import math

import pytest
import torch
from torch import tensor

from tests.learners.harness import make_trainer
from tests.networks.shapes import HYBRID, VECTOR
from tests.training.experts import record_at_random
from tiltyard.learners.cloning import cloning_error
from tiltyard.networks.distribution import FORBIDDEN
from tiltyard.specs import BehaviorSpec


def test_known_error():
    branches = [tensor([[0.5, 0.5]]).log(), tensor([[0.875, 0.125]]).log()]
    error = cloning_error(tensor([[1.0, 3]]), branches, torch.zeros(1, 2), tensor([[0, 1]]))
    assert error.item() == pytest.approx(5 + 2 * math.log(2))


def test_a_choice_that_the_mask_forbids_is_not_learned():
    nothing = torch.zeros(1, 0)
    assert cloning_error(nothing, [tensor([[0, FORBIDDEN]])], nothing, tensor([[1]])).item() == 0


@pytest.fixture
def with_cloning(tmp_path):
    demo = record_at_random(tmp_path / "a.demo", BehaviorSpec((VECTOR,), HYBRID))  # 20 steps
    return lambda **settings: make_trainer(behavioral_cloning={"demo_path": str(demo)} | settings)


def test_it_moves_the_learners_own_weights_until_it_has_faded(with_cloning):
    trainer = with_cloning(steps=100, strength=0.5)
    cloning, weights = trainer.learner.cloning, trainer.learner.optimizer.weights
    rates = [cloning.learning_rate(step) for step in (0, 50, 100)]
    assert rates == pytest.approx([1.5e-4, 0.75e-4, 0], abs=1e-9)
    before = weights.clone()
    cloning.update(100)
    assert torch.equal(weights, before)
    cloning.update(50)
    assert not torch.equal(weights, before)
    assert with_cloning().learner.cloning.learning_rate(10**9) == 3e-4


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, 3),
        ({"batch_size": 4, "num_epoch": 2}, 10),
        ({"batch_size": 4, "samples_per_update": 8}, 6),
        ({"batch_size": 4, "samples_per_update": 1}, 3),
        ({"batch_size": 1000}, 3),
    ],
)
def test_gradient_steps_in_an_update(with_cloning, settings, steps):
    trainer = with_cloning(**settings)
    trainer.learner.cloning.update(0)
    assert trainer.checkpoint().parts["cloning_optimizer"]["steps"] == steps
