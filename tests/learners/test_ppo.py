from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.learners.harness import disturb, first_batch, make_trainer, play
from tests.networks.shapes import (
    CAMERA,
    CONTINUOUS,
    ENTITIES,
    GOAL,
    MEMORY,
    VECTOR,
)
from tiltyard.learners.minibatches import shuffled

CPU = torch.device("cpu")
EVERYTHING = {"sensors": [VECTOR, CAMERA, ENTITIES, GOAL]}


def prepare(trainer):
    batch = first_batch(trainer)
    ppo = trainer.learner
    return ppo, batch, ppo.targets(batch, batch, beta=0.1, clip=0.2)


def test_returns_bootstrap_after_a_truncation_and_not_after_a_termination():
    trainer = make_trainer(
        hyperparameters={"lambd": 0}, reward_signals={"extrinsic": {"gamma": 0.5, "strength": 2}}
    )
    heads = trainer.learner.parts()["critic"].heads
    heads.weight.data.zero_()
    heads.bias.data.fill_(10)
    _, batch, targets = prepare(trainer)

    then = batch.rows[batch.successor]
    expected = 2 * (then.reward + then.group_reward) + torch.where(then.terminated, 0, 5)
    assert 0 < then.terminated.sum() < len(batch.lengths)
    torch.testing.assert_close(targets.returns[:, 0], expected)
    scores = (expected - expected.mean()) / expected.std(correction=0)
    torch.testing.assert_close(targets.advantage[:, 0], scores)


@pytest.mark.parametrize("kind", ["ppo", "poca"])
@pytest.mark.parametrize("network", [{}, {"memory": MEMORY}])
def test_before_any_update_ratios_are_one_and_values_are_those_estimated(kind, network):
    """So acting, storing, cutting into sequences and carrying memory all agree with each other."""
    trainer = make_trainer(kind, network=network, **EVERYTHING)
    ppo, batch, targets = prepare(trainer)
    length = trainer.settings.network_settings.sequence_length
    (everything,) = shuffled(batch.lengths, length, 10_000, np.random.default_rng(0), CPU)
    targets = targets._replace(
        advantage=torch.ones_like(targets.advantage), returns=targets.before.value
    )
    losses = ppo.differentiate(*ppo.batches(batch, everything, targets._replace(beta=0)))
    assert losses["Losses/Policy Loss"].item() == pytest.approx(1, abs=1e-5)
    assert losses["Losses/Value Loss"].item() == pytest.approx(0, abs=1e-9)
    assert targets.before.value.std() > 1e-4


def test_each_agents_critic_memory_runs_through_its_episode_and_across_updates():
    trainer = make_trainer(network={"memory": MEMORY}, hyperparameters={"learning_rate": 0})
    ppo, buffer = trainer.learner, trainer.learner.buffer
    critic, episodes = ppo.parts()["critic"], {}  # by the observation that comes next
    for tick in range(40):
        play(trainer, 1, start=tick)
        for batch in buffer.due():
            values = ppo.targets(batch, batch, beta=0.1, clip=0.2).before.value
            seen = batch.rows.observations[0]
            for step, following in enumerate(batch.successor.tolist()):
                history = [*episodes.get(seen[step].numpy().tobytes(), []), seen[step]]
                episodes[seen[following].numpy().tobytes()] = history
                expected, _ = critic([torch.stack(history)], torch.zeros(1, 8))
                torch.testing.assert_close(values[step], expected[-1])
            buffer.experience.set_critic_memory(
                batch.bootstrap_rows, ppo.update(batch, 0).critic_memory
            )
    assert max(map(len, episodes.values())) >= 24  # four segments


def test_padding_has_no_part_in_the_gradient():
    ppo, batch, targets = prepare(make_trainer(network={"memory": MEMORY}))
    (padded,) = shuffled(batch.lengths, 4, 10_000, np.random.default_rng(0), CPU)
    ppo.differentiate(*ppo.batches(batch, padded, targets))
    gradient = ppo.optimizer.gradient.clone()
    other_padding = padded._replace(steps=padded.steps.where(padded.valid > 0, 0))
    ppo.differentiate(*ppo.batches(batch, other_padding, targets))
    assert not padded.valid.all()
    torch.testing.assert_close(gradient, ppo.optimizer.gradient)


def test_the_baseline_sees_the_mates_actions_and_not_the_agents_own():
    trainer = make_trainer("poca", actions=CONTINUOUS)
    ppo, batch, _ = prepare(trainer)
    disturb(ppo.optimizer, 0.5)
    before = ppo.critic.estimate(batch)
    row = int((batch.mates[: batch.steps] >= 0).sum(dim=1).argmax())
    actions = batch.rows.continuous.clone()
    actions[row] += 5
    after = ppo.critic.estimate(replace(batch, rows=replace(batch.rows, continuous=actions)))

    changed = ((after.baseline - before.baseline).abs() > 1e-7).flatten()
    assert torch.equal(after.value, before.value)
    assert torch.equal(changed, (batch.mates == row).any(dim=1))
    assert changed.any()
    assert not changed[row]


@pytest.mark.parametrize(
    "settings",
    [{}, {"hyperparameters": {"shared_critic": True}}, {"kind": "poca"}],
    ids=["separate", "shared", "group"],
)
@pytest.mark.parametrize("network", [{"normalize": True}, {"memory": MEMORY}])
def test_an_update_takes_ml_agents_number_of_steps_and_moves_every_layer(settings, network):
    trainer = make_trainer(network=network, **EVERYTHING, **settings)
    ppo, batch = trainer.learner, first_batch(trainer)
    networks = torch.nn.ModuleList([trainer.actor, ppo.parts()["critic"]])
    before = {name: p.detach().clone() for name, p in networks.named_parameters()}
    metrics = ppo.update(batch, step=250_000).metrics

    length = trainer.settings.network_settings.sequence_length
    padded = sum(-(-each // length) * length for each in batch.lengths)
    assert ppo.gradient_steps == 3 * (padded // 16)
    still = [name for name, p in networks.named_parameters() if torch.equal(p, before[name])]
    # A key's bias shifts all of a query's scores alike, so it has no gradient.
    assert [name for name in still if not name.endswith("key.bias")] == []
    assert metrics["Policy/Learning Rate"] == pytest.approx(1.5e-4)
    assert metrics["Policy/Epsilon"] == pytest.approx(0.15)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
@pytest.mark.parametrize("shape", [{}, {"network": {"memory": MEMORY}} | EVERYTHING])
def test_updates_run_on_cuda(kind, shape):
    trainer = make_trainer(kind, device="cuda:0", **shape)
    play(trainer, 20)
    trainer.learn_if_due()
    assert trainer.learner.gradient_steps > 0
    assert all(p.is_cuda and p.isfinite().all() for p in trainer.actor.parameters())


def test_only_a_member_whose_group_plays_on_is_bootstrapped_after_its_death():
    signals = {"extrinsic": {"gamma": 0.5, "strength": 0}}
    trainer = make_trainer("poca", hyperparameters={"lambd": 0}, reward_signals=signals)
    heads = trainer.learner.parts()["critic"].heads
    heads.weight.data.zero_()
    heads.bias.data.fill_(10)
    ppo, batch, targets = prepare(trainer)
    died = batch.rows.terminated[batch.successor]
    assert died.any()
    assert (targets.returns == 5).all()
    alone = replace(batch, outlived=torch.zeros_like(batch.outlived))
    assert torch.equal(ppo.targets(alone, alone, beta=0.1, clip=0.2).returns[:, 0], 5.0 * ~died)
