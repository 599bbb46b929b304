"""Small trainers of every kind, for any device."""

import pytest
import torch

from tests.learners.harness import make_trainer
from tests.networks.shapes import CAMERA, CONTINUOUS, ENTITIES, GOAL, MEMORY, VECTOR

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
EVERYTHING = {"sensors": [VECTOR, CAMERA, ENTITIES, GOAL]}
REMEMBERS = {"network": {"memory": MEMORY}}
OPTIONAL = {"cell": "min_gru", "optional": True}
SCALED = {"network": {"normalize": True, "layer_norm": True}}
CURIOUS = {"reward_signals": {"extrinsic": {}, "curiosity": {}}}
ON = {"method": "on_policy", "num_epoch": 2}
OFF = {"method": "off_policy", "buffer_size": 200, "buffer_init_steps": 40, "critic_units": 8}
SAC = {"buffer_size": 200, "buffer_init_steps": 40, "steps_per_update": 4}
LEARNERS = {
    "ppo": ("ppo", {}, SCALED),
    "ppo-shared": ("ppo", {"shared_critic": True}, EVERYTHING),
    "ppo-memory": ("ppo", {}, REMEMBERS),
    "poca": ("poca", {}, {}),
    "poca-memory": ("poca", {}, REMEMBERS | EVERYTHING),
    "sac": ("sac", SAC | {"learning_rate_schedule": "linear"}, SCALED | {"actions": CONTINUOUS}),
    "sac-memory": ("sac", SAC, REMEMBERS),
    "on": ("auto", ON, SCALED),
    "on-min-gru": ("auto", ON, {"network": {"memory": MEMORY | {"cell": "min_gru"}}}),
    "on-optional": ("auto", ON, {"network": {"memory": MEMORY | OPTIONAL}}),
    "on-groups": ("auto", ON | {"group_credit": True}, SCALED | CURIOUS),
    "off": ("auto", OFF, SCALED),
    "off-batch-norm": ("auto", OFF | {"batch_norm": True}, SCALED),
    "off-curious": ("auto", OFF, SCALED | CURIOUS | EVERYTHING),
}


def build(name, device="cpu", cuda_graphs=False):
    kind, own, other = LEARNERS[name]
    machine = {"cuda_graphs": cuda_graphs}
    return make_trainer(
        kind, hyperparameters=own, device=device, machine=machine, max_steps=400, **other
    )
