"""Games whose rays can change, in which the agent must say where a target is."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Pointing(gymnasium.Env):
    """A target lies in one of five directions, which are given as shares of the widest angle."""

    action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = int(self.np_random.integers(5))
        self.seen = self.observe(self.target / 2 - 1)
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.target), True, False, {}


class UnityRays(Pointing):
    """With `inside`, most agents' rays start within their own collider, and see nothing else."""

    def __init__(self, rays=5, tags=1, alternating=True, inside=False):
        self.angles, self.tags, self.inside = np.linspace(-1, 1, rays), tags, inside
        if alternating:
            self.angles = np.array(sorted(self.angles.round(6), key=lambda x: (abs(x), x)))
        self.observation_space = spaces.Box(0, 1, (rays * (tags + 2),))

    def observe(self, direction):
        rays = np.zeros((len(self.angles), self.tags + 2), "f4")
        if self.inside and self.np_random.random() < 0.4:
            return rays.ravel()
        hits = np.abs(self.angles - direction) < 0.2
        rays[~hits, -2:] = 1
        rays[hits, 0], rays[hits, -1] = 1, self.np_random.uniform(0.2, 0.9)
        return rays.ravel()


class Lidar(Pointing):
    """Distances, and perhaps a flag for each, between some other values."""

    def __init__(self, rays=5, circle=False, flags=None, before=2, after=3):
        self.angles = np.arange(rays) / rays * 2.5 - 1 if circle else np.linspace(-1, 1, rays)
        self.flags, self.others = flags, (before, after)
        size = rays * (2 if flags else 1) + before + after
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,))

    def observe(self, direction):
        hits = np.abs(self.angles - direction) < 0.3
        rays = np.where(hits, 0.2, 0.9) + self.np_random.uniform(0, 0.1, len(hits))
        if self.flags:
            rays = np.stack([rays, hits], axis=int(self.flags == "by ray"))
        before, after = (self.np_random.uniform(-1, 1, size) for size in self.others)
        return np.concatenate([before, rays.ravel(), after], dtype="f4")
