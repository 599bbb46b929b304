"""Behaviors of every kind, and random inputs for them."""

import numpy as np
import torch

from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.networks.actor import Actor
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

VECTOR = SensorSpec("vector", (5,))
GOAL = SensorSpec("goal", (2,), is_goal=True)
CAMERA = SensorSpec("camera", (3, 36, 40), "uint8")
GRID = SensorSpec("grid", (2, 36, 36))
ENTITIES = SensorSpec("entities", (4, 3))
CONTINUOUS, DISCRETE, HYBRID = ActionSpec(2), ActionSpec(0, (3, 2)), ActionSpec(2, (3, 2))
MEMORY = {"sequence_length": 4, "memory_size": 8}


def make_actor(sensors=(VECTOR,), actions=HYBRID, squashed=False, **settings):
    """With every weight and statistic disturbed, so that no zero can hide a fault."""
    torch.manual_seed(0)
    spec = BehaviorSpec(tuple(sensors), actions)
    actor = Actor(
        spec, NetworkSettings(**{"hidden_units": 16} | settings), ActionHead(squashed, squashed)
    )
    with torch.no_grad():
        for parameter in actor.parameters():
            scale = parameter.std() if parameter.numel() > 1 and parameter.std() > 0 else 0.2
            parameter += scale * torch.randn_like(parameter)
    actor.normalizers.observe(observations(spec, 50, seed=9))
    return actor


def observations(spec, rows, seed=0):
    random, result = np.random.default_rng(seed), []
    for sensor in spec.sensors:
        shape = (rows, *sensor.shape)
        if sensor.dtype == "uint8":
            values = random.integers(256, size=shape, dtype=np.uint8)
        else:
            values = random.normal(1, 2, shape).astype(np.float32)
        if sensor.kind == "entities":
            for row in range(rows):  # from an empty set to a full one
                values[row, row % (sensor.shape[0] + 1) :] = 0
        result.append(values)
    return result


def masks(spec, rows, seed=0):
    random = np.random.default_rng(seed)
    parts = [np.zeros((rows, 0), bool)]
    for size in spec.actions.branches:
        parts.append(np.arange(size) != random.integers(size + 1, size=(rows, 1)))
    return np.concatenate(parts, axis=1)
