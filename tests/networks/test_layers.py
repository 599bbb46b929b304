import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal, TanhTransform, TransformedDistribution

from tests.networks.shapes import (
    CAMERA,
    ENTITIES,
    GOAL,
    HYBRID,
    MEMORY,
    VECTOR,
    make_actor,
    observations,
)
from tiltyard.acting.policy import Policy
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.learners.adam import Adam
from tiltyard.networks.actor import Actor
from tiltyard.networks.attention import SetAttention
from tiltyard.networks.distribution import FORBIDDEN, ActionDistribution
from tiltyard.networks.normalizer import Normalizer
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


def test_normalizer_counts_one_imagined_row_of_mean_0_and_variance_1():
    normalizer = Normalizer(1)
    normalizer.observe(np.array([[2.0], [4.0]], "f4"))
    # The rows are 0, 2 and 4: mean 2, and squared deviations 8 plus the initial 1, over 3.
    result = normalizer(torch.tensor([[5.0], [100.0], [-100.0]]))
    assert result.flatten().tolist() == pytest.approx([3 / 3**0.5, 5, -5])


def test_normalizer_keeps_its_precision_on_large_values_and_through_a_checkpoint():
    data = np.random.default_rng(0).normal(1800, 0.1, (30_000, 2)).astype("f4")
    normalizer, loaded = Normalizer(2), Normalizer(2)
    for rows in np.split(data, 1000):
        normalizer.observe(rows)
    state = normalizer.state_dict()
    loaded.load_state_dict(state)

    counted = state["_extra_state"]["count"] - 1
    rows = np.concatenate([np.zeros((1, 2)), data[:counted]])
    assert counted > 0.9 * len(data)
    np.testing.assert_allclose(loaded.mean, rows.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(loaded.std, np.sqrt(rows.var(axis=0) + 1 / len(rows)), rtol=1e-6)
    assert torch.equal(loaded.std, normalizer.std)


def test_distribution_agrees_with_torch_distributions():
    torch.manual_seed(0)
    mean, log_std, logits, action = (torch.randn(4, size) for size in (2, 2, 5, 2))
    mask = torch.tensor([[True, False, True, True, True]]).expand(4, 5)
    choice = torch.tensor([[0, 1], [2, 0], [2, 1], [0, 0]])
    ours = ActionDistribution.from_heads(HYBRID, mean, log_std, logits.where(mask, FORBIDDEN))
    normal = Normal(mean, log_std.exp())
    first, second = Categorical(logits=logits[:, [0, 2]]), Categorical(logits=logits[:, 3:])

    discrete = torch.stack([first.log_prob(choice[:, 0] // 2), second.log_prob(choice[:, 1])], 1)
    expected = torch.cat([normal.log_prob(action), discrete], dim=1)
    torch.testing.assert_close(ours.log_prob(action, choice), expected)
    entropy = normal.entropy().mean(dim=1) + first.entropy() + second.entropy()
    torch.testing.assert_close(ours.entropy(), entropy)

    sample, log_density = ours.squashed_sample(action / 4)
    expected = TransformedDistribution(normal, TanhTransform()).log_prob(sample).sum(dim=1)
    torch.testing.assert_close(log_density, expected, atol=1e-3, rtol=1e-3)
    assert ours.squashed_sample(1000 * action)[1].isfinite().all()


def test_attention_ignores_order_and_padding_but_not_entities():
    body = make_actor([ENTITIES, VECTOR]).body
    entities = torch.tensor([[1.0, 2, 3], [-1, 0, 1], [0, 0, 0], [0, 0, 0]])
    faint, extra = entities.clone(), entities.clone()
    faint[3], extra[3] = 0.05, 1.0
    sets = torch.stack([entities, entities[[3, 1, 2, 0]], faint, extra])
    features, _ = body([sets, torch.ones(4, 5)], torch.zeros(4, 0))
    torch.testing.assert_close(features[1], features[0])
    torch.testing.assert_close(features[2], features[0])
    assert not torch.allclose(features[3], features[0], atol=1e-3)


def test_a_sequence_gives_what_its_steps_give_one_at_a_time():
    body = make_actor(memory=MEMORY).body
    steps, start = torch.randn(4, 3, 5), torch.randn(3, 8)
    together, last = body([steps.flatten(0, 1)], start)
    memory = start
    for step, expected in zip(steps, together.view(4, 3, -1), strict=True):
        features, memory = body([step], memory)
        torch.testing.assert_close(features, expected)
    torch.testing.assert_close(memory, last)


@pytest.mark.parametrize(
    ("sensors", "settings", "weights"),
    [
        ([VECTOR], {}, (5 + 1) * 16 + 17 * 16),
        # One ordinary layer; a generator of two layers and a 16 x 16 output; and one bias.
        ([VECTOR, GOAL], {}, 8 * 16 + (3 * 16 + 17 * 16 + 17 * 256) + 16),
        ([VECTOR], {"memory": MEMORY}, 6 * 16 + 17 * 16 + 4 * 4 * (16 + 4 + 2)),
        # 84 pixels shrink to 20 and then to 9.
        (
            [SensorSpec("camera", (3, 84, 84))],
            {},
            (3 * 64 + 1) * 16 + (16 * 16 + 1) * 32 + (32 * 81 + 1) * 16 + 2 * 17 * 16,
        ),
    ],
)
def test_bodies_have_the_sizes_of_ml_agents(sensors, settings, weights):
    assert sum(p.numel() for p in make_actor(sensors, **settings).body.parameters()) == weights


def test_initial_weights_have_the_scales_of_ml_agents():
    torch.manual_seed(0)
    spec = BehaviorSpec((SensorSpec("wide", (400,)),), ActionSpec(50, (50,)))
    network = NetworkSettings(hidden_units=100, memory={"memory_size": 200})
    actor = Actor(spec, network, ActionHead())
    layers = actor.body.layers[0], actor.mean, actor.logits
    assert [each.weight.std().item() for each in layers] == pytest.approx([0.05, 0.02, 0.01], 0.05)
    assert not actor.log_std.any()
    lstm = actor.body.memory.lstm
    assert (lstm.bias_ih_l0 + lstm.bias_hh_l0).view(4, -1).mean(dim=1).tolist() == [0, 2, 0, 0]


def test_acting_follows_updates_and_the_normalizer():
    actor = make_actor(memory=MEMORY, normalize=True)
    optimizer = Adam({"actor": actor})
    policy = Policy(actor, np.random.default_rng(0), deterministic=True)
    sensors, memory = observations(actor.spec, 2), np.ones((2, 8), "f4")

    def means():
        expected, _ = actor([torch.tensor(sensors[0])], torch.ones(2, 5) > 0, torch.tensor(memory))
        acted = policy.act(sensors, None, memory).continuous
        np.testing.assert_allclose(acted, expected.mean.detach(), atol=1e-5)
        return acted

    first = means()
    optimizer.gradient.normal_()
    optimizer.step(0.1)
    policy.refresh()
    second = means()
    actor.normalizers.observe([sensors[0].repeat(50, axis=0) + 3])
    assert not np.allclose(first, second)
    assert not np.allclose(second, means())


@pytest.mark.parametrize("squashed", [False, True])
def test_a_policy_takes_up_new_filters(squashed):
    actor = make_actor([CAMERA], squashed=squashed)
    policy = Policy(actor, np.random.default_rng(0), deterministic=True)
    (images,), no_memory = observations(actor.spec, 2), np.empty((2, 0), "f4")
    before = policy.act([images], None, no_memory).distribution[:, :2]
    with torch.no_grad():
        actor.get_parameter("body.senses.images.0.convolutions.0.weight").neg_()
        expected, _ = actor([torch.tensor(images)], torch.ones(2, 5) > 0, torch.tensor(no_memory))
    policy.refresh()
    after = policy.act([images], None, no_memory).distribution[:, :2]
    np.testing.assert_allclose(after, expected.mean, atol=1e-5)
    assert not np.allclose(before, after, atol=1e-3)


def test_attention_over_a_few_members_is_the_same_as_over_many():
    attention, random = SetAttention(8), torch.Generator().manual_seed(0)
    members = 10 * torch.randn(6, 5, 8, generator=random)
    absent = torch.tensor([0.0, 1, 0, 1, 1]).expand(6, 5)
    few = attention(members[:, :3], absent[:, :3], 3)
    torch.testing.assert_close(few, attention(members, absent, 5))
