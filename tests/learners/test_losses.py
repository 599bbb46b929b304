import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, tensor

from tiltyard.learners import losses, schedules
from tiltyard.learners.adam import Adam
from tiltyard.learners.minibatches import cut_sequences, shuffled
from tiltyard.learners.muon import Muon

CPU = torch.device("cpu")


def test_advantages_worked_by_hand():
    # Gamma and lambda are both one half. The TD errors are 1 + 1 - 1, 0 + 2 - 2 and 3 + 0 - 4 in
    # the first segment, and 1 + 4 - 0 in the second.
    advantages = losses.generalized_advantages(
        reward=tensor([[1.0], [0], [3], [1]]),
        value=tensor([[1.0], [2], [4], [0]]),
        next_value=tensor([[2.0], [4], [0], [8]]),
        is_last=tensor([False, False, True, True]),
        gamma=tensor([0.5]),
        lambd=0.5,
    )
    assert advantages.flatten().tolist() == [1 - 1 / 16, -1 / 4, -1, 5]


@given(st.lists(st.integers(1, 70), min_size=1, max_size=5), st.floats(0, 1))
def test_advantages_plus_values_are_lambda_returns(lengths, lambd):
    random, gamma = np.random.default_rng(0), np.array([0.99, 0.6])
    reward, expected, value, next_value = [], [], [], []
    for length in lengths:
        r, v = random.normal(size=(length, 2)), random.normal(size=(length + 1, 2))
        returns = [v[-1]]
        for t in reversed(range(length)):
            returns.insert(0, r[t] + gamma * ((1 - lambd) * v[t + 1] + lambd * returns[0]))
        reward += [*r]
        expected += returns[:-1]
        value += [*v[:-1]]
        next_value += [*v[1:]]
    is_last = torch.isin(torch.arange(sum(lengths)), tensor(lengths).cumsum(0) - 1)
    columns = [tensor(np.array(each)) for each in (reward, value, next_value)]
    advantages = losses.generalized_advantages(*columns, is_last, gamma=tensor(gamma), lambd=lambd)
    np.testing.assert_allclose(advantages + columns[1], expected, atol=1e-9)


def test_each_action_component_is_clipped_on_its_own():
    ratio = tensor([[1.5, 0.5], [1.5, 0.5], [9.0, 9.0]])
    advantage, valid = tensor([[2.0], [-1], [100]]), tensor([1.0, 1, 0])
    loss = losses.clipped_policy_loss(ratio.log(), advantage, valid, clip=0.2)
    assert loss.item() == pytest.approx(-(1.2 * 2 + 0.5 * 2 - 1.5 - 0.8) / 4)


def test_value_losses_worked_by_hand():
    value, old, target = tensor([[1.0], [1]]), tensor([[0.0], [0]]), tensor([[2.0], [-1]])
    assert losses.value_loss(value, target, None).item() == (1 + 4) / 2
    assert losses.value_loss(value, target, tensor([0.0, 1])).item() == 4
    clipped = losses.clipped_value_loss(value, old, target, None, clip=0.5)
    assert clipped.item() == (1.5**2 + 2**2) / 2


def test_standardizing_uses_the_population_deviation_and_survives_a_constant():
    assert losses.standardized(tensor([1.0, 5.0])).tolist() == [-1, 1]
    assert losses.standardized(tensor([3.0, 3.0])).tolist() == [0, 0]


def test_linear_schedules_fall_to_their_floors_and_never_rise():
    assert schedules.epsilon("linear", 0.3, 0.25) == pytest.approx(0.25)
    assert schedules.beta("linear", 0.01, 7.0) == 1e-5
    assert schedules.learning_rate("linear", 3e-4, 1.0) == 1e-10
    assert schedules.learning_rate("constant", 3e-4, 0.5) == 3e-4
    assert (schedules.epsilon("linear", 0.05, 0.9), schedules.beta("linear", 0, 0.9)) == (0.05, 0)


def test_an_epoch_uses_whole_minibatches_and_no_step_twice():
    batches = list(shuffled(np.array([7, 20, 8]), 1, 8, np.random.default_rng(0), CPU))
    steps = torch.cat([batch.steps for batch in batches]).tolist()
    assert [len(batch.steps) for batch in batches] == [8] * (35 // 8)
    assert len(set(steps)) == 32
    assert steps != sorted(steps)


def test_sequences_stay_inside_their_segments_and_are_padded_at_the_end():
    lengths = np.array([5, 1, 4])
    starts, sizes = cut_sequences(lengths, 3)
    assert (starts.tolist(), sizes.tolist()) == ([0, 3, 5, 6, 9], [3, 2, 1, 3, 1])
    (batch,) = shuffled(lengths, 3, 17, np.random.default_rng(0), CPU)
    steps, valid = batch.steps.view(3, 5).T, batch.valid.view(3, 5).T.bool()
    sequences = sorted(each[real].tolist() for each, real in zip(steps, valid, strict=True))
    assert sequences == [[0, 1, 2], [3, 4], [5], [6, 7, 8], [9]]
    assert batch.starts.tolist() == steps[:, 0].tolist()


def test_a_minibatch_ends_soon_after_its_longest_sequence():
    batches = list(shuffled(np.array([3, 9, 30]), 30, 30, np.random.default_rng(0), CPU))
    assert {int(each.valid.sum()): len(each.steps) for each in batches} == {3: 8, 9: 16, 30: 30}
    (batch,) = shuffled(np.array([3, 9]), 30, 60, np.random.default_rng(0), CPU)
    assert sorted(batch.steps[batch.valid > 0].tolist()) == list(range(12))
    assert len(batch.steps) == 2 * 16


def test_adam_steps_as_the_paper_says_and_resumes_from_its_state():
    def fresh():
        layer = nn.Linear(1, 1, bias=False)
        nn.init.ones_(layer.weight)
        return layer, Adam({"layer": layer})

    layer, optimizer = fresh()
    optimizer.minimize(3 * layer.weight.sum(), 0.1)
    assert layer.weight.item() == pytest.approx(0.9)
    resumed_layer, resumed = fresh()
    resumed.load_state_dict(optimizer.state_dict())
    resumed.minimize(-resumed_layer.weight.sum(), 0.1)

    mean = (0.9 * 0.1 * 3 - 0.1) / (1 - 0.9**2)
    square = (0.999 * 0.001 * 9 + 0.001) / (1 - 0.999**2)
    assert resumed_layer.weight.item() == pytest.approx(1 - 0.1 * mean / math.sqrt(square))


def test_muon_steps_equally_far_along_strong_and_weak_directions_and_leaves_biases_to_adam():
    torch.manual_seed(0)
    layer = nn.Linear(25, 16)
    adam = Adam({"layer": layer})
    muon, weight, bias = Muon(adam, bfloat16=False), layer.weight.clone(), layer.bias.clone()
    left, _, right = torch.linalg.svd(torch.randn(16, 25), full_matrices=False)
    adam.gradients["layer.weight"].copy_(left * torch.logspace(0, -1.5, 16) @ right)
    adam.gradients["layer.bias"].fill_(7)
    muon.step(0.1)
    along = left.T @ (weight - layer.weight) @ right.T  # 0.1 * 0.2 * sqrt(25) for each, or near it
    assert 0.06 < along.diag().min() <= along.diag().max() < 0.125
    torch.testing.assert_close(along, along.diag().diag(), atol=1e-4, rtol=0)
    torch.testing.assert_close(layer.bias, bias - 0.1)
