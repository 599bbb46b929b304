from types import SimpleNamespace

import torch
from torch import nn

from tests.learners.auto.test_learners import OFF, auto, train
from tiltyard.learners.auto.batch_norm import BatchNorm, NormalizedLayers
from tiltyard.networks.layers import stack


def test_it_is_torchs_batch_norm_and_afterwards_treats_each_row_as_in_that_batch():
    chain = stack([3, 4], "relu", layer_norm=True)
    critic = SimpleNamespace(body=SimpleNamespace(layers=chain), heads=nn.Linear(4, 1))
    layers = NormalizedLayers([critic])
    dense, norm, _ = chain
    theirs, batch = nn.BatchNorm1d(4), 5 + torch.randn(32, 3)
    for name in "weight", "bias":
        getattr(theirs, name).data = getattr(norm, name).detach().normal_()
    with layers.measuring():
        measured = chain(batch)
    expected = theirs(dense(batch)).relu()
    torch.testing.assert_close(measured, expected)
    gradients = (torch.autograd.grad(x.square().sum(), dense.weight) for x in (measured, expected))
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(chain(batch[:2]), expected[:2], atol=1e-4, rtol=1e-4)


def test_rows_keep_length_1_and_the_targets_follow_the_statistics():
    trainer = auto(OFF | {"batch_norm": True, "tau": 1})
    train(trainer)
    networks = trainer.learner.networks
    dense, norm, *_ = networks.critics[0].body.layers
    assert isinstance(norm, BatchNorm)
    assert norm.statistics[0].all()
    for weight in dense.weight, networks.critics[0].heads.weight:
        torch.testing.assert_close(weight.norm(dim=1), torch.ones(len(weight)))
    torch.testing.assert_close(networks.targets.state_dict(), networks.critics.state_dict())
