"""A small robot task with nested spaces. Train on it as `gym:tests.envs.robot:Robot-v0`."""

import gymnasium
import numpy as np
from gymnasium import spaces

REACH = 2.0
STEPS = 8


class Robot(gymnasium.Env):
    """A lamp, which only the camera shows, says whether the arm belongs at -1 or at 1.

    The arm moves by its velocity, from an angle that only the joint sensor shows. Each step earns
    up to 1/16 for being near the place, and 1/16 for closing the grip when the lamp is green and
    only then. The lamp may change at every step. The best return is 1; random play gets about 0.43.
    """

    def __init__(self):
        joints = spaces.Box(-REACH, REACH, (1,))
        self.observation_space = spaces.Dict(
            camera=spaces.Box(0, 255, (20, 20, 3), np.uint8), arm=spaces.Dict(joints=joints)
        )
        self.action_space = spaces.Dict(
            arm=spaces.Dict(velocity=spaces.Box(-3, 3, (1,))), grip=spaces.Discrete(2)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle = self.np_random.uniform(-1, 1)
        return self._observe(), {}

    def step(self, action):
        self.angle = np.clip(self.angle + action["arm"]["velocity"][0], -REACH, REACH)
        nearness = max(0, 1 - abs(self.angle - (2 * self.green - 1)) / 2)
        reward = (nearness + (action["grip"] == self.green)) / (2 * STEPS)
        return self._observe(), float(reward), False, False, {}

    def _observe(self):
        self.green = int(self.np_random.integers(2))
        camera = np.zeros((20, 20, 3), np.uint8)
        camera[4:16, 4:16, self.green] = 255
        return {"camera": camera, "arm": {"joints": np.array([self.angle], np.float32)}}


gymnasium.register("Robot-v0", Robot, max_episode_steps=STEPS)
