"""Updates on another device than the buffer's. Meta tensors stand in, and cannot be read."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.devices.learners import LEARNERS, build
from tests.learners.harness import first_batch
from tiltyard.experience.columns import Placement
from tiltyard.learners.adam import Adam
from tiltyard.learners.learner import Learner, build_actor, build_learner
from tiltyard.learners.types import Resources

META = torch.device("meta")
# On-policy auto reads its KL after each rollout, and a recurrent critic the order of the rows.
NEVER_WAIT = [
    name
    for name in LEARNERS
    if name not in ("on", "on-min-gru", "on-optional", "on-groups", "ppo-memory", "poca-memory")
]


class OnOneDevice(TorchDispatchMode):
    """As CUDA demands. Meta tensors alone let some mixtures pass."""

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        tensors = filter(torch.is_tensor, tree_leaves((arguments, named)))
        if operation.overloadpacket is not torch.ops.aten.copy_:
            assert len({each.device for each in tensors if each.dim()}) <= 1, operation
        return operation(*arguments, **(named or {}))


@pytest.mark.parametrize("name", NEVER_WAIT)
def test_an_update_stays_on_the_device_and_never_reads_from_it(name, monkeypatch):
    trainer = build(name)
    batch = first_batch(trainer).to(META)
    monkeypatch.setattr(Learner, "_place", lambda *_: Placement())
    monkeypatch.setattr(Adam, "step", lambda self, rate: None)  # torch has no fused Adam on meta
    actor = build_actor(trainer.actor.spec, trainer.settings).to(META)
    for _, normalizer in actor.normalizers.active:
        normalizer.count = 100  # or the first batch would be read, to start it
    learner = build_learner(actor, trainer.settings, Resources(np.random.default_rng(0), META))
    with OnOneDevice():
        metrics = learner.update(batch, 0).metrics | learner.update(batch, 1).metrics
    assert {value.device for value in metrics.values() if torch.is_tensor(value)} == {META}
