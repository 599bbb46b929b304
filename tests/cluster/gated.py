"""`gym:tests.cluster.gated:Gated-v0`: a cart pole that stands still until a file exists."""

import time
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

FREE_STEPS = 300


class Gated(CartPoleEnv):
    def __init__(self, gate):
        super().__init__()
        self._gate, self._steps = Path(gate), 0

    def step(self, action):
        self._steps += 1
        while self._steps > FREE_STEPS and not self._gate.exists():
            time.sleep(0.05)
        return super().step(action)


gymnasium.register("Gated-v0", Gated, max_episode_steps=20)
