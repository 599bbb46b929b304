import numpy as np
import pytest
import torch

from tests.networks.shapes import CAMERA, ENTITIES, GOAL, VECTOR, make_actor, observations
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.learners.auto.input_scale import update_normalizers
from tiltyard.networks.critics import GroupNetwork
from tiltyard.networks.distribution import flat_size


@pytest.mark.parametrize(
    ("sensors", "layers"),
    [((VECTOR, ENTITIES), 2), ((CAMERA, VECTOR, GOAL), 2), ((VECTOR, GOAL, ENTITIES), 1)],
    ids=["entities", "a goal", "a generated first layer"],
)
@torch.no_grad()
def test_new_statistics_change_neither_the_actor_nor_a_group_critic(sensors, layers):
    actor = make_actor(sensors, normalize=True, num_layers=layers)
    critic = GroupNetwork(actor.spec, NetworkSettings(hidden_units=16), signals=1)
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
