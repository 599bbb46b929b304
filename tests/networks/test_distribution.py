import torch

from tiltyard.networks.distribution import ActionDistribution
from tiltyard.specs import ActionSpec


def test_the_divergence_is_torchs_and_moves_only_the_learner():
    heads = [[torch.randn(6, n, requires_grad=True) for n in (2, 2, 7)] for _ in range(2)]
    ours, target = (ActionDistribution.from_heads(ActionSpec(2, (3, 4)), *x) for x in heads)
    kl, parts = torch.distributions.kl_divergence, torch.distributions
    expected = kl(*(parts.Normal(x.mean, x.log_std.exp()) for x in (target, ours))).sum(dim=1)
    for pair in zip(target.branches, ours.branches, strict=True):
        expected = expected + kl(*(parts.Categorical(logits=x) for x in pair))
    torch.testing.assert_close(found := ours.divergence_from(target), expected)
    found.sum().backward()
    assert [x.grad is None for x in (*heads[0], *heads[1])] == [False] * 3 + [True] * 3
