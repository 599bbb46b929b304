from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.learners.auto.test_learners import ON, auto
from tests.learners.harness import first_batch
from tests.networks.shapes import CAMERA, ENTITIES, GOAL, VECTOR, make_actor, observations
from tests.training import synthetic
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.learners.auto.input_scale import update_normalizers
from tiltyard.networks.critics import GroupNetwork
from tiltyard.networks.distribution import flat_size
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.training import setup

PICTURE, THINGS = replace(CAMERA, normalize=True), replace(ENTITIES, normalize=True)


@pytest.mark.parametrize(
    ("sensors", "network"),
    [
        pytest.param((VECTOR, ENTITIES), {}, id="entities"),
        pytest.param((CAMERA, VECTOR, GOAL), {}, id="a goal"),
        pytest.param((VECTOR, GOAL, ENTITIES), {"num_layers": 1}, id="a generated first layer"),
        pytest.param((PICTURE, THINGS), {}, id="a standardised image and entities"),
        pytest.param((PICTURE,), {"vis_encode_type": "resnet"}, id="a padded convolution"),
        pytest.param((PICTURE,), {"vis_encode_type": "fully_connected"}, id="no convolution"),
    ],
)
@torch.no_grad()
def test_new_statistics_change_neither_the_actor_nor_a_group_critic(sensors, network):
    actor = make_actor(sensors, normalize=True, **network)
    critic = GroupNetwork(actor.spec, NetworkSettings(hidden_units=16, **network), signals=1)
    for _, normalizer in actor.normalizers.active:  # wider than the game, and off its centre
        normalizer.set(np.full(len(normalizer.mean), 3.0), np.full(len(normalizer.mean), 9.0), 50)
    seen, mate_actions = (
        observations(actor.spec, 6),
        torch.rand(2, 2, flat_size(actor.spec.actions)),
    )

    def outputs():
        inputs = actor.normalizers([torch.from_numpy(x) for x in seen])
        members = critic.senses(inputs)[0].unflatten(0, (2, 3))
        group = critic.trunk(members, mate_actions, torch.zeros(2, 3))
        return actor.body(inputs, torch.zeros(6, 0))[0], group

    before = outputs()
    update_normalizers(actor.normalizers, observations(actor.spec, 200, seed=1), actor, critic)
    assert all((each.std < 6).all() for _, each in actor.normalizers.active)
    torch.testing.assert_close(outputs(), before, atol=2e-5, rtol=1e-4)


def test_a_rollouts_images_stay_bytes_until_some_are_read():
    trainer = auto(ON, sensors=(PICTURE,))
    trainer.actor.normalizers.start_from((batch := first_batch(trainer)).rows.observations)
    rollout = trainer.learner.normalized(batch)
    assert rollout.rows.observations[0].dtype == torch.uint8
    assert rollout.observed(torch.arange(20))[0].std() == pytest.approx(0.25, abs=0.02)


def learned(folder, monkeypatch, change, method, **network):
    """The weights after a few updates, on a game whose images and entities pass through `change`.

    It has one action, since the steps before the first statistics are played in the game's units.
    """

    def seen(*given, **options):
        return [np.where(x == 0, x, change(x)) for x in observations(*given, **options)]

    monkeypatch.setattr(synthetic, "observations", seen)
    spec = BehaviorSpec((SensorSpec("depth", (2, 4, 4)), ENTITIES), ActionSpec(0, (1,)))
    own = {"method": method, "steps_per_update": 16, "buffer_init_steps": 64, "critic_units": 8}
    own = own if method == "off_policy" else {"method": method, "num_epoch": 1}
    settings = synthetic.small("auto", hyperparameters=own)
    settings["network_settings"] = {"hidden_units": 8, "memory": None} | network
    # Muon would magnify the rounding of bfloat16.
    config = {"default_settings": settings, "torch_settings": {"bfloat16": False}}
    loop = synthetic.run(synthetic.Synthetic({"Test": spec}), folder, config)
    trainer = loop.trainers["Test"]
    assert trainer.updates > 2
    critics = trainer.learner.own_parts()["critics" if method == "off_policy" else "critic"]
    return torch.nn.utils.parameters_to_vector([*trainer.actor.parameters(), *critics.parameters()])


@pytest.mark.parametrize(
    ("method", "network"),
    [("on_policy", {}), ("off_policy", {}), ("on_policy", {"normalize": False})],
    ids=["on-policy", "off-policy", "the control"],
)
def test_a_game_in_other_units_is_learned_alike(tmp_path, monkeypatch, method, network):
    changes = [lambda x: x, lambda x: 1000 + 50 * x, lambda x: 1e-4 * x]
    plain, *twins = (
        learned(tmp_path / str(index), monkeypatch, change, method, **network)
        for index, change in enumerate(changes)
    )
    differences = [float((twin - plain).detach().norm()) for twin in twins]
    assert min(differences) > 0.1 if network else max(differences) < 1e-3


@pytest.mark.parametrize("is_standardised", [True, False])
def test_a_resumed_run_reads_its_sensors_as_it_did(tmp_path, monkeypatch, is_standardised):
    """With groups and self-play, though a sensor is renamed, moved and given more entities."""

    def train(sensors, steps, **flags):
        spec = BehaviorSpec(sensors, ActionSpec(1))
        game = synthetic.Synthetic({"Test": spec}, {"Test": [0, 0, 1, 1]})
        settings = synthetic.small("auto", hyperparameters={"num_epoch": 1}, max_steps=steps)
        return synthetic.run(game, tmp_path, {"default_settings": settings}, **flags).trainers[
            "Test"
        ]

    depth = SensorSpec("depth", (2, 4, 4), scale=0.5)
    with monkeypatch.context() as patch:
        if not is_standardised:  # as in release 0.1.0
            patch.setattr(setup, "standardized", lambda spec: spec)
        before = train((depth, ENTITIES), 80)
    after = train((SensorSpec("all", (6, 3)), depth), 160, resume=True)
    assert after.step > before.step
    assert after.settings.self_play
    for old, new in zip(before.actor.spec.sensors, after.actor.spec.sensors[::-1], strict=True):
        assert (new.normalize, new.scale) == (is_standardised, old.scale)
