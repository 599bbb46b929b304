import io
import math
from dataclasses import replace

import pytest
import torch
from torch import tensor

from tests.envs.unity.demos.recordings import pair, write_demo
from tests.learners.harness import first_batch, make_trainer, play
from tests.networks.shapes import CAMERA, ENTITIES, GOAL, GRID, HYBRID, MEMORY, VECTOR
from tests.training.experts import record_at_random
from tiltyard.learners.rewards import gail
from tiltyard.learners.rewards import signals as rewards
from tiltyard.learners.rewards.curiosity import inverse_error, surprise
from tiltyard.learners.rewards.rnd import novelty
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.networks.distribution import flat_actions
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

LN2, LN3 = math.log(2), math.log(3)
NAMES = ["curiosity", "rnd", "gail"]
EVERY_SENSOR = (VECTOR, GOAL, CAMERA, GRID, ENTITIES, SensorSpec("nothing", (0,)))


def test_curiosity_and_rnd_formulas():
    assert surprise(tensor([[4.0, 6]]), tensor([[1.0, 2]])).tolist() == [12.5]
    assert novelty(tensor([[4.0, 6]]), tensor([[1.0, 2]])).tolist() == [25]
    guess, continuous, discrete = (
        tensor([[1, 2, 0, LN3, 0, 0]]),
        torch.zeros(1, 2),
        tensor([[0, 1]]),
    )
    assert inverse_error(guess, continuous, discrete, (2, 2)).item() == pytest.approx(5 + 3 * LN2)
    assert flat_actions(continuous, discrete, (2, 3)).tolist() == [[0, 0, 1, 0, 0, 1, 0]]


def test_gail_formulas():
    paid = gail.imitation_reward(tensor([0, LN3, 1e9])).tolist()
    assert paid == pytest.approx([LN2, 2 * LN2, 23 * LN2], rel=1e-5)
    error = gail.discrimination_error(tensor([LN3]), tensor([LN3]))
    assert error.item() == pytest.approx(-math.log(0.75) - math.log(0.25))
    information = gail.code_information(tensor([[2.0, 0]]), tensor([[0.0, 1]]), tensor([1.0, 2]))
    assert information.item() == pytest.approx(2 + 0.5 + 4 - 2 * LN2 - 1)


def test_the_gradient_penalty_covers_every_input():
    vector, image = torch.ones(1, 1, requires_grad=True), torch.ones(1, 1, 2, 2, requires_grad=True)
    estimate = 3 * vector.sum(dim=1) + 2 * image.sum(dim=(1, 2, 3))
    assert gail.slope_error(estimate, [vector, image]).item() == pytest.approx((5 - 1) ** 2)


@pytest.fixture
def with_signals(tmp_path):
    def build(names, kind="ppo", sensors=(VECTOR,), signal=(), cloning=False, **other):
        demo = str(record_at_random(tmp_path / "a.demo", BehaviorSpec(sensors, HYBRID)))
        own = {"gail": {"demo_path": demo, "use_actions": True, "use_vail": True}}
        common = {"network_settings": {"hidden_units": 8, "normalize": True, "memory": MEMORY}}
        signals = {name: common | own.get(name, {}) | dict(signal) for name in names}
        if cloning:
            other["behavioral_cloning"] = {"demo_path": demo, "num_epoch": 1}
        return make_trainer(kind, sensors, reward_signals=signals, **other)

    return build


def transitions_of(trainer):
    batch = first_batch(trainer)
    return Transitions(batch.rows, torch.arange(batch.steps), batch.successor)


def weights(trainer):
    def tensors(state):
        for value in state.values():
            yield from tensors(value) if isinstance(value, dict) else [torch.as_tensor(value)]

    return torch.cat([each.flatten().float() for each in tensors(trainer.checkpoint().parts)])


@pytest.mark.parametrize("network", [{}, {"memory": MEMORY}], ids=["plain", "memory"])
@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
def test_any_mix_trains_under_any_trainer_with_every_sensor(with_signals, kind, network):
    pace = {"steps_per_update": 30} if kind == "sac" else {"num_epoch": 1}
    trainer = with_signals(
        ["extrinsic", *NAMES], kind, EVERY_SENSOR, (), True, network=network, hyperparameters=pace
    )
    play(trainer, 20)
    trainer.learn_if_due()
    figures = {tag: figure.mean for tag, figure in trainer.stats.take().items()}
    losses = "Curiosity Forward", "Curiosity Inverse", "RND", "GAIL", "GAIL KL", "Pretraining"
    assert all(figures[f"Losses/{loss} Loss"] > 0 for loss in losses)
    assert all(map(math.isfinite, figures.values()))
    steps = figures["Environment/Episode Length"] + 1
    for label in ("Rnd", "Gail"):
        per_step = figures[f"Policy/{label} Reward per Step"]
        assert 0 < figures[f"Policy/{label} Reward"] == pytest.approx(per_step * steps)


@pytest.mark.parametrize("name", ["curiosity", "rnd"])
def test_reward_fades_for_what_the_policy_keeps_doing(with_signals, name):
    trainer = with_signals([name], signal={"learning_rate": 0.01, "strength": 0.001})
    signals, transitions = trainer.learner.rewards, transitions_of(trainer)
    for _ in range(5):  # curiosity first rises, as its encoder starts to tell states apart
        signals.learn(transitions)
    before = signals.evaluate(transitions)[0].mean()
    for _ in range(100):
        signals.learn(transitions)
    assert signals.evaluate(transitions)[0].mean() < 0.7 * before


def test_curiosity_pays_nothing_untrained_and_never_more_than_one(with_signals):
    trainer = with_signals(["curiosity"], signal={"strength": 1000})
    signals, transitions = trainer.learner.rewards, transitions_of(trainer)
    assert not signals.evaluate(transitions)[0].any()
    signals.learn(transitions)
    assert signals.evaluate(transitions)[0].max().item() == pytest.approx(1)


def test_only_gail_ends_with_the_episode(with_signals):
    trainer = with_signals(NAMES)
    continues = trainer.learner.rewards.evaluate(transitions_of(trainer))[1]
    assert continues.min(dim=0).values.tolist() == [1, 1, 0]


def test_normalisers_follow_the_game_or_for_gail_the_expert(with_signals):
    trainer = with_signals(NAMES)
    play(trainer, 2)
    counts = {
        name: state["count"] - 1
        for name, part in trainer.checkpoint().parts.items()
        for key, state in part.items()
        if key.endswith("_extra_state")
    }
    expected = {"curiosity_models": 8, "rnd_predictor": 8, "rnd_target": 8}
    assert counts == expected | {"gail_discriminator": 20}


def test_chunks_change_nothing(with_signals, monkeypatch):
    trainer = with_signals(NAMES)
    signals, transitions = trainer.learner.rewards, transitions_of(trainer)
    signals.learn(transitions)
    whole = signals.evaluate(transitions)[0]
    monkeypatch.setattr(rewards, "_STEPS_AT_ONCE", 7)
    torch.testing.assert_close(signals.evaluate(transitions)[0], whole)


def test_padding_teaches_nothing(with_signals):
    def after(filler, valid):
        trainer = with_signals(NAMES)
        steps, index = transitions_of(trainer), tensor([0, 1, 2, filler])
        padded = Transitions(steps.rows, index, steps.then[index], tensor([1, 1, 1, valid]))
        trainer.learner.rewards.learn(padded)
        return weights(trainer)

    assert torch.equal(after(5, valid=0.0), after(9, valid=0.0))
    assert not torch.equal(after(5, valid=1.0), after(9, valid=1.0))


@pytest.mark.parametrize(
    ("kind", "stored", "recorded", "alike"),
    [("ppo", 1.5, 0.5, True), ("ppo", 9, 1, True), ("sac", 0.5, 0.5, True), ("ppo", 1, 1, False)],
)
def test_gail_sees_actions_as_the_game_got_them(tmp_path, kind, stored, recorded, alike):
    demo = write_demo(tmp_path / "a.demo", [pair(1, continuous=[recorded])] * 2, 1)
    signals = {"gail": {"demo_path": str(demo), "use_actions": True}}
    trainer = make_trainer(kind, [SensorSpec("one", (1,))], ActionSpec(1), reward_signals=signals)
    rows = first_batch(trainer).rows[:1]
    rows.observations[0][:], rows.continuous[:], rows.terminated[:] = 1, stored, False
    metrics = trainer.learner.rewards.learn(Transitions(rows, tensor([0]), tensor([0])))
    assert (
        metrics["Policy/GAIL Policy Estimate"] == metrics["Policy/GAIL Expert Estimate"]
    ) == alike


def test_a_resumed_run_loses_nothing(with_signals):
    first, second = (with_signals(NAMES, cloning=True) for _ in range(2))
    batch = first_batch(first)

    def update(trainer):
        trainer.learner.update(batch, 0)
        trainer.learner.cloning.update(0)
        return trainer.learner.rewards.evaluate(Transitions(batch.rows, *[batch.successor] * 2))[0]

    update(first)
    checkpoint = first.checkpoint()
    saved = torch.load(io.BytesIO(checkpoint.to_bytes()), weights_only=True)
    second.resume(replace(checkpoint, parts=saved["parts"]))
    torch.testing.assert_close(update(first), update(second), atol=1e-6, rtol=1e-5)
    torch.testing.assert_close(weights(first), weights(second), atol=1e-6, rtol=1e-5)
