"""Each formula against an answer that was worked out by hand."""

import math

import numpy as np
import pytest
import torch
from torch import nn, tensor

from tests.learners.harness import make_trainer
from tiltyard.acting.noise import HeldNoise
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Steps
from tiltyard.experience.messages import PlayedSteps
from tiltyard.learners.auto import distributional as bins
from tiltyard.learners.auto.joint_loss import barrier
from tiltyard.learners.auto.meters import EpisodeLength, ReturnSize
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.off_policy import Temperatures
from tiltyard.learners.auto.rules import (
    Measurements,
    discount,
    minibatch_size,
    plan_for,
    rollout_size,
    trace_decay,
)
from tiltyard.learners.auto.step_size import AdaptiveRate, LogitScale, UpdateDamping
from tiltyard.learners.auto.value_scale import ValueScale
from tiltyard.learners.health import kl_estimate
from tiltyard.specs import ActionSpec, SensorSpec


def report(rewards, ended=0, terminated=False, slots=None, acted=True):
    rows = len(rewards)
    is_over = (np.arange(rows) < ended) & terminated
    steps = Steps(ended, np.arange(rows), (), np.array(rewards, "f4"), is_over)
    slots = np.array(slots or range(1, rows + 1))
    return PlayedSteps(steps, slots, np.full(rows, acted), np.zeros((rows, 0)), None)


def test_the_discount_has_the_horizon_of_an_episode_within_limits():
    assert [discount(x, 1000) for x in (3, 200, 5000)] == pytest.approx([0.95, 0.995, 0.999])
    nearer = [discount(x, 1000, is_noisy=True) for x in (50, 200, 1000)]
    assert nearer == pytest.approx([0.98, 0.99, 0.995])


def test_lambda_is_high_only_for_long_episodes_with_few_actions():
    found = [trace_decay(*each) for each in ((200, 1), (1000, 6), (1000, 2), (375, 1))]
    assert found == pytest.approx([0.9, 0.9, 0.95, 14 / 15])


def test_lambda_is_low_in_episodes_of_a_few_steps():
    assert [trace_decay(length, 1) for length in (1, 10, 16)] == pytest.approx([0.2, 0.75, 0.9])


def test_a_rollout_grows_with_episodes_agents_and_training():
    assert rollout_size(step=0, length=10, agents=12) == 512
    assert rollout_size(step=0, length=100, agents=12) == 1600
    assert rollout_size(step=0, length=1000, agents=12) == 4096
    assert rollout_size(step=0, length=1000, agents=1000) == 16_000
    assert rollout_size(step=64_000, length=10, agents=12) == 1000
    assert rollout_size(step=10**7, length=10, agents=12) == 8192


def test_episode_length_counts_steps_and_is_not_misled_by_those_that_end_first():
    length = EpisodeLength()
    length.on_steps(report([0, 0], acted=False))
    length.on_steps(report([0, 0]))
    assert length.typical == 1000  # nothing is known yet
    length.on_steps(report([0, 0], ended=1))
    assert length.typical == 2
    for _ in range(7):
        length.on_steps(report([0], slots=[2]))
    assert length.typical == 9


def test_a_setting_that_is_given_overrules_the_plan():
    measured = Measurements(0, anneal=0, episode_length=50, can_end=False, agents=4, exploration=0)
    given = {"hyperparameters": {"lambd": 0.5}, "reward_signals": {"extrinsic": {"gamma": 0.7}}}
    free, ruled = (
        plan_for(BehaviorSettings(trainer_type="auto", **each), ActionSpec(1), measured)
        for each in ({}, given)
    )
    assert (free.discount, free.lambd, free.rollout_size) == pytest.approx((0.98, 0.9, 800))
    assert ruled == free._replace(discount=0.7, lambd=0.5)


def test_minibatches_keep_their_size_as_rollouts_vary():
    assert {minibatch_size(steps, steps, 256) for steps in range(730, 9000)} == {256}
    assert {minibatch_size(steps, steps, 256) for steps in range(512, 720)} == {128}
    assert minibatch_size(4000, 4000, 300) == 300
    assert {minibatch_size(4096, sequences, 256) for sequences in range(100, 180)} == {8}


def pay(size, episodes):
    for rewards in episodes:
        size.on_steps(report([9], acted=False), gamma=0.5)
        for time, reward in enumerate(rewards, 1):
            size.on_steps(report([reward], ended=int(time == len(rewards))), gamma=0.5)


def test_return_size_follows_each_agent_and_restarts_with_its_episode():
    pay(size := ReturnSize(), [(4, 4), (2, 5)])  # the running sums are 4, 6, 2 and 6
    assert size.scale(limit=5) == pytest.approx(math.sqrt(11 / 4))
    assert size.scale(limit=2) == pytest.approx(3)


def test_one_outlier_does_not_flatten_the_returns_and_a_second_shows_it_was_none():
    pay(size := ReturnSize(), [(0, 1)] * 5 + [(0, 1e6)] + [(0, 1)] * 5)
    assert 0.2 <= size.scale(limit=5) <= 0.5
    pay(size, [(0, 1e6)])
    assert size.largest == 1e6
    pay(size, [(0, 1)] * 200)
    assert size.largest == 1


@pytest.mark.parametrize(
    ("rewards", "terminated", "events"),
    [
        ([0, 0, 0], True, 0),
        ([-1, -1, -1], True, 1),
        ([-1, -1, -1], False, 0),
        ([5, 0, 0], False, 1),
    ],
    ids=["free steps", "costly steps end", "time runs out", "a prize"],
)
def test_the_bonus_fades_only_with_events_that_a_policy_can_learn_from(rewards, terminated, events):
    novelty = Novelty(strength=2)
    for _ in range(25):
        novelty.on_steps(report(rewards, 1, terminated))
    assert novelty.weight == (0 if events else 2)
    novelty.steps = 25 * 4_000  # as if they had been rare
    assert novelty.weight == pytest.approx(2 * 0.5 ** (25 * events / 6))


@pytest.mark.parametrize(
    ("steps", "events", "weight"),
    [(8_000, 3, 0), (24_000, 6, 0.5), (40_000, 18, 0.125), (40_000, 21, 0), (10**6, 40, 0)],
)
def test_the_longer_rewards_were_rare_the_more_of_them_it_takes_to_end_the_bonus(
    steps, events, weight
):
    novelty = Novelty(strength=1)
    novelty.steps, novelty.events = steps, events
    assert novelty.weight == pytest.approx(weight)


@pytest.mark.parametrize(
    ("reward_at", "explores"),
    [
        (lambda random, time: -0.1 * random.normal(size=4).clip(-1, 1) ** 2, True),
        (lambda random, time: -0.01 * random.uniform(0.9, 1.1, 4), True),
        (lambda random, time: -0.05 * (random.random(4) < 0.3), True),
        (lambda random, time: -2 - np.sin(time / 9 + np.arange(4)), False),
        (lambda random, time: random.random(4), False),
    ],
    ids=["energy", "uneven time steps", "bumps", "distance to a goal", "gains"],
)
def test_a_varying_cost_of_steps_leaves_exploration_on(reward_at, explores):
    novelty, random = Novelty(strength=2), np.random.default_rng(0)
    for time in range(500):
        novelty.on_steps(report(reward_at(random, time)))
    assert novelty.weight == 2 * explores
    for _ in range(25):
        novelty.on_steps(report([100] * 4))
    assert not novelty.weight


def test_a_cost_is_still_known_for_one_when_its_noise_is_held():
    novelty, noise = Novelty(2, noise_kept=0.6), HeldNoise(1, 0.6, np.random.default_rng(0))
    for _ in range(500):
        noise.advance(np.arange(4))
        novelty.on_steps(report(-(np.tanh(noise.latest[:, 0]) ** 2)))
    assert novelty.weight == 2


def test_value_scale_has_the_pooled_statistics_and_leaves_values_unchanged():
    heads, x = nn.Linear(2, 1), tensor([[1.0, -3]])
    scale = ValueScale(heads)
    scale.update(tensor([[10.0], [14]]))
    assert scale.restore(heads(x)).item() == 12
    nn.init.ones_(heads.weight)
    assert scale.restore(heads(x)).item() == 12 - 2 * 2
    scale.update(tensor([[20.0], [24]]))
    assert (scale.mean.item(), scale.std.item()) == pytest.approx((17, math.sqrt(29)))
    assert scale.restore(heads(x)).item() == pytest.approx(8)
    assert scale.standardize(tensor([[17 + math.sqrt(29)]])).item() == pytest.approx(1)


def test_the_rate_moves_by_the_root_of_the_miss_within_limits():
    rate, found = AdaptiveRate(), []
    for kl in 0.0576, 9.0, 0.04 / 1.21, 0.0, 0.0:
        rate.update(kl, target=0.04)
        found.append(rate.share)
    assert found == pytest.approx([1 / 1.2, 1 / 1.8, 1.1 / 1.8, 1.1 / 1.2, 1])


def test_updates_shrink_once_advantages_are_faint_beside_a_lasting_peak():
    signal = UpdateDamping()
    found = [signal.update(spread) for spread in (1000, 10, 10, 0.7425, 0.7, 0.7, 0, 0, 0)]
    # The peak is 10, and not the outlier. It then decays by a hundredth at each update.
    faint = [0.7425 / (1.5 * 0.99**3), 0.7 / (1.5 * 0.99**4), 0.7 / (1.5 * 0.99**5)]
    assert found == pytest.approx([1] * 5 + [*faint, 0])


def test_the_kl_estimate_is_exact_over_the_old_distribution():
    # From (1/2, 1/2) to (1/4, 3/4).
    estimate = kl_estimate(tensor([[0.5], [1.5]]).log(), None)
    assert estimate.item() == pytest.approx(0.5 * math.log(2) + 0.5 * math.log(2 / 3))


def test_the_barrier_leaves_forbidden_choices_out():
    branches = [tensor([[math.log(0.25), -1e8, math.log(0.75)]]), tensor([[0.5, 0.5]]).log()]
    mask = tensor([[True, False, True, True, True]])
    assert barrier(branches, mask).item() == pytest.approx(math.log(16 / 3) / 2 + math.log(2))


@pytest.mark.parametrize("form", [bins.scattered, bins.multiplied])
def test_a_projection_shares_chances_between_neighbours_and_clips_at_the_ends(form, monkeypatch):
    monkeypatch.setattr(bins, "scattered", form)
    chances, returns = torch.zeros(1, bins.BINS), torch.zeros(1, bins.BINS)
    chances[0, :3], returns[0, :3] = tensor([0.4, 0.5, 0.1]), tensor([0.05, 7, -9])
    expected = torch.zeros(1, bins.BINS)
    expected[0, [25, 26, 50, 0]] = tensor([0.3, 0.1, 0.5, 0.1])
    torch.testing.assert_close(bins.projected(chances, returns), expected)


def test_returns_stop_at_an_episodes_end_and_bootstrap_only_if_it_was_cut_short():
    reward = tensor([[1.0, 1, 1], [2, 2, 9], [4, 9, 9]])  # 9 is padding
    valid = tensor([[1.0, 1, 1], [1, 1, 0], [1, 0, 0]])
    continues = tensor([[1.0, 1, 1], [1, 0, 1], [1, 0, 1]])
    earned, weight = bins.n_step_returns(reward, continues, valid, gamma=0.5)
    assert (earned.tolist(), weight.tolist()) == ([3, 2, 1], [0.125, 0, 0.5])


def test_a_choices_value_is_that_of_the_action_with_only_that_choice_changed():
    outputs, values = torch.randn(1, 6 * bins.BINS), bins.bin_values("cpu")
    shared, *own = outputs.view(6, bins.BINS)
    heads = bins.chosen_heads(tensor([[2, 0]]), (3, 2))
    torch.testing.assert_close(bins.action_logits(outputs, heads)[0], shared + own[2] + own[3])
    first, second = bins.choice_values(outputs, heads, (3, 2), values)
    torch.testing.assert_close(first[0, 1], (shared + own[1] + own[3]).softmax(0) @ values)
    torch.testing.assert_close(second[0, 1], (shared + own[2] + own[4]).softmax(0) @ values)


def test_a_temperature_falls_while_entropy_is_too_high_and_rises_while_it_is_too_low():
    temperatures = Temperatures(torch.device("cpu"))
    temperatures.update(torch.tensor([30.0, -0.5]))
    assert temperatures.values.tolist() == pytest.approx(
        (0.01 * math.exp(-0.01), 0.01 * math.exp(0.005))
    )


def test_a_few_actions_start_with_as_much_say_as_many_observations():
    own, game = {"method": "off_policy"}, ([SensorSpec("x", (200,))], ActionSpec(2))
    learner = make_trainer("auto", *game, hyperparameters=own).learner
    squares = learner.networks.critics[0].body.layers[0].weight.detach().square().sum(dim=0)
    # Observations have a variance of 1, and actions of about a quarter.
    assert float(squares[200:].sum() / 4) == pytest.approx(float(squares[:200].sum()), rel=0.2)


def test_a_longer_budget_leaves_scaled_logits_as_they_are():
    layer, sharpness, x = torch.nn.Linear(2, 3), LogitScale(), torch.ones(2)
    before = layer(x).detach()
    for wanted, factor in (1, 1), (2, 2), (3, 3), (3, 3), (1, 3), (2, 6):
        sharpness.update(layer, wanted)
        torch.testing.assert_close(layer(x), factor * before)
