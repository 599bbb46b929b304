"""A game whose sensors have known worth, and models with known rules."""

from typing import ClassVar

import gymnasium
import numpy as np
import onnx
import torch
from gymnasium import spaces

from tiltyard.acting.export import export
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.networks.actor import Actor
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


class Signs(gymnasium.Env):
    """Pays 1 for each sign that is named, plus luck that an episode draws from its seed.

    It shows the sign, noise and a constant 5. It ends at a mistake, or after four steps.
    """

    action_space = spaces.Discrete(2)
    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, luck=0.0, flat=True, render_mode=None):
        self._luck, self._flat, self.render_mode = luck, flat, render_mode
        parts = {name: spaces.Box(-9, 9, (1,)) for name in ("a_sign", "b_noise", "c_constant")}
        self.observation_space = spaces.Box(-9, 9, (3,)) if flat else spaces.Dict(parts)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._bonus, self._steps = self._luck * self.np_random.normal(), 0
        return self._show(), {}

    def step(self, action):
        is_right, self._steps = action == (self._sign > 0), self._steps + 1
        reward = is_right + self._bonus * (self._steps == 1)
        return self._show(), reward, not is_right, self._steps == 4, {"right": float(is_right)}

    def render(self):
        """Red tells the step, and green the luck."""
        return np.full((240, 240, 3), (50 * self._steps, 128 + int(self._bonus), 0), np.uint8)

    def _show(self):
        self._sign = self.np_random.choice([-1, 1])
        values = np.float32([self._sign, self.np_random.uniform(-1, 1), 5])
        return (
            values
            if self._flat
            else dict(zip(self.observation_space, values[:, None], strict=True))
        )


def linear(path, sizes, weights, bias):
    """A model that takes the choice whose row of `weights` scores highest."""
    sensors = [SensorSpec(f"sensor{index}", (size,)) for index, size in enumerate(sizes)]
    spec = BehaviorSpec(tuple(sensors), ActionSpec(branches=(len(weights),)))
    network = NetworkSettings(num_layers=1, hidden_units=len(weights))
    actor = Actor(spec, network, ActionHead(False, False))
    matrix, offset, head, head_offset = actor.parameters()
    matrix.data = 100 * matrix.new_tensor(weights)
    offset.data = 100 * offset.new_tensor(bias) + 1000  # where the activation is linear
    head.data, head_offset.data = torch.eye(len(weights)), torch.zeros(len(weights))
    onnx.save(export(actor), path)
    return path


def perfect(observation):
    return int(observation[0] > 0)
