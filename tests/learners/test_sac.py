import math

import pytest
import torch
from torch.distributions import Normal
from torch.utils._python_dispatch import TorchDispatchMode

from tests.learners.harness import disturb, first_batch, make_trainer, play
from tests.networks.shapes import CAMERA, CONTINUOUS, DISCRETE, ENTITIES, HYBRID, MEMORY, VECTOR
from tiltyard.learners.rewards.signals import Rewards
from tiltyard.specs import ActionSpec

NO_MEMORY = torch.zeros(1, 0)


def losses_of_one_step(sac, actor, now, then, noise):
    """The published losses, spelled out for one transition with nothing of the learner's."""
    spec, inputs = actor.spec.actions, now.observations
    log_alpha = sac.temperature["log_alpha"]
    alpha, branches = log_alpha.detach().exp(), len(spec.branches)
    policy, _ = actor(inputs, now.mask, NO_MEMORY)
    chances = [branch[0].exp() for branch in policy.branches]
    entropies = [-(p[p > 0] * p[p > 0].log()).sum() for p in chances]
    raw = policy.mean + policy.log_std.exp() * noise
    log_pi = Normal(policy.mean, policy.log_std.exp()).log_prob(raw) - (1 - raw.tanh() ** 2).log()
    log_pi = log_pi.sum()

    def q(network, action):
        values = network(network.body.senses(inputs), action, NO_MEMORY)[0].flatten()
        return values.split(list(spec.branches)) if branches else [values]

    def expected(network):
        weights = chances or [torch.ones(1)]
        return [(p * v).sum() for p, v in zip(weights, q(network, raw.tanh()), strict=True)]

    future = 0 if then.terminated else 0.99 * sac.target(then.observations, NO_MEMORY)[0].item()
    target = (then.reward + then.group_reward).item() + future
    critic = 0
    for network in (sac.q1, sac.q2):
        choices = now.discrete[0] if branches else [0]
        taken = [v[c] for v, c in zip(q(network, now.continuous), choices, strict=True)]
        critic = critic + 0.5 * (target - sum(taken) / len(taken)) ** 2
    soft = min(sum(expected(network)) / max(branches, 1) for network in (sac.q1, sac.q2))
    actor_loss = 0
    for b, size in enumerate(spec.branches):
        soft = soft + alpha[b] * entropies[b] / branches
        actor_loss = actor_loss - alpha[b] * entropies[b] - expected(sac.q1)[b]
        actor_loss = (
            actor_loss + log_alpha[b] * (entropies[b] - 0.2 * math.log(size)).item() / branches
        )
    if spec.continuous:
        soft = soft - alpha[-1] * log_pi
        actor_loss = actor_loss + alpha[-1] * log_pi - sum(expected(sac.q1))
        actor_loss = actor_loss + log_alpha[-1] * (-log_pi + spec.continuous).item()
    return actor_loss, critic + 0.5 * (sac.value(inputs, NO_MEMORY)[0].sum() - soft.item()) ** 2


@pytest.mark.parametrize("actions", [CONTINUOUS, DISCRETE, HYBRID])
def test_losses_and_gradients_are_those_of_the_formulas(actions):
    trainer = make_trainer("sac", actions=actions, hyperparameters={"batch_size": 32})
    sac, batch = trainer.learner, first_batch(trainer)
    optimizers = sac.actor_optimizer, sac.critic_optimizer
    for optimizer in optimizers:
        disturb(optimizer, 0.1)
    noise = torch.randn(32, actions.continuous, generator=torch.Generator().manual_seed(5))
    rows = batch.rows
    steps = [
        losses_of_one_step(sac, trainer.actor, rows[i : i + 1], rows[i + 32 : i + 33], noise[i])
        for i in range(32)
    ]
    assert rows.terminated.any()

    report = sac.differentiate(sac.prepare(batch)._replace(noise=noise))
    expected = [sum(theirs) / 32 for theirs in zip(*steps, strict=True)]
    critics = sum(report[f"Losses/{name} Loss"] for name in ("Q1", "Q2", "Value"))
    torch.testing.assert_close(critics, expected[1], atol=1e-4, rtol=1e-4)
    for optimizer, loss in zip(optimizers, expected, strict=True):
        gradient = optimizer.gradient.clone()
        optimizer.differentiate(loss)
        torch.testing.assert_close(gradient, optimizer.gradient, atol=1e-4, rtol=1e-3)


def test_the_target_trails_the_value_network_and_the_temperature_falls_while_entropy_is_high():
    own = {"tau": 0.25, "init_entcoef": 0.5}
    trainer = make_trainer("sac", actions=ActionSpec(2, (9,)), hyperparameters=own)
    sac, batch = trainer.learner, first_batch(trainer)
    disturb(sac.critic_optimizer)
    before = [parameter.clone() for parameter in sac.target.parameters()]
    metrics = sac.update(batch, 0).metrics
    for old, new, value in zip(
        before, sac.target.parameters(), sac.value.parameters(), strict=True
    ):
        torch.testing.assert_close(new, 0.75 * old + 0.25 * value)
    assert metrics["Policy/Continuous Entropy Coeff"].item() == pytest.approx(0.5)
    assert (sac.temperature["log_alpha"].exp() < 0.5).all()


def test_padding_has_no_part_in_the_gradients():
    trainer = make_trainer("sac", network={"memory": MEMORY}, hyperparameters={"batch_size": 48})
    sac, batch = trainer.learner, first_batch(trainer)

    def gradients():
        sac.differentiate(sac.prepare(batch)._replace(noise=torch.ones(48, 2)))
        return sac.actor_optimizer.gradient.clone(), sac.critic_optimizer.gradient.clone()

    before = gradients()
    only_padding = batch.count + (batch.valid == 0).nonzero()[:, 0]
    batch.rows.observations[0][only_padding] = 7.0
    batch.rows.reward[only_padding] = 7.0
    assert len(only_padding)
    torch.testing.assert_close(gradients(), before)


def test_critic_memory_is_left_for_the_sequence_that_follows():
    trainer = make_trainer("sac", network={"memory": MEMORY}, hyperparameters={"learning_rate": 0})
    play(trainer, 20)
    trainer.learn_if_due()
    sac, batch = trainer.learner, trainer.learner.buffer.sample(50)
    start, follows = batch.rows[:50], batch.rows[-50:]

    is_first = ~start.memory.any(dim=1)
    assert not start.critic_memory[is_first].any()
    assert start.critic_memory[~is_first].any()
    _, expected = sac.value(batch.rows[:-50].observations, torch.zeros(50, 8))
    checked = is_first & (batch.valid[-50:] > 0) & follows.critic_memory.any(dim=1)
    assert checked.any()
    torch.testing.assert_close(follows.critic_memory[checked, :8], expected[checked])


@pytest.mark.parametrize(("steps_per_lesson", "lessons"), [(1, 16), (3, 5), (8, 2)])
def test_each_step_of_a_reward_signal_gets_a_batch_of_its_own(
    monkeypatch, steps_per_lesson, lessons
):
    pace = {"steps_per_update": 4, "reward_signal_steps_per_update": steps_per_lesson}
    trainer, seen = make_trainer("sac", hyperparameters=pace, reward_signals={"rnd": {}}), []
    monkeypatch.setattr(Rewards, "learn", lambda _, t: seen.append(str(t.rows.reward)) or {})
    play(trainer, 20)
    for batch in trainer.learner.buffer.due(4):
        trainer.learner.update(batch, 0)
    assert len(set(seen)) == len(seen) == lessons


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.log = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.log.append((function.__name__.partition(".")[0], getattr(result, "shape", None)))
        return result


SHAPES = [
    ([VECTOR, CAMERA, ENTITIES], HYBRID, {"normalize": True}),
    ([VECTOR, CAMERA, ENTITIES], HYBRID, {"memory": MEMORY}),
    ([VECTOR], CONTINUOUS, {"normalize": True}),
]


@pytest.mark.parametrize("shape", SHAPES)
def test_updates_have_fixed_shapes_and_never_read_from_the_device(shape):
    trainer = make_trainer("sac", *shape)
    play(trainer, 20)
    trainer.learner.is_measuring_due = lambda: False  # which is seldom, and adds operations
    logs = []
    for batch, _ in zip(trainer.learner.buffer.due(), range(3), strict=False):
        with Operations() as operations:
            trainer.learner.update(batch, 0)
        logs.append(operations.log)
    assert logs[0] == logs[1] == logs[2]
    names = [name for name, _ in logs[0]]
    assert names.count("_fused_adam_") == 2
    with Operations() as reads:  # what each way of reading looks like in this torch
        x = torch.ones(2)
        float(x[0]), bool(x[0]), x.nonzero(), x.masked_select(x > 0), x.unique(), x.equal(x)
    harmless = {"ones", "select", "gt", "detach"}
    assert len(waits := {name for name, _ in reads.log} - harmless) >= 5
    assert not waits & {*names}
