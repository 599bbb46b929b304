"""A game whose observations say which step of which episode they are, and that fails on request."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np

LENGTH = 7


class Counting(gymnasium.Env):
    """It observes [the episode's own number, its steps, the last action, the level]."""

    observation_space = gymnasium.spaces.Box(0, 2**20, (4,))
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, folder):
        self._folder = Path(folder)
        (self._folder / f"{os.getpid()}.pid").touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        level = (options or {}).get("level", 0)
        self._state = np.float32([self.np_random.integers(2**20), 0, 0, level])
        return self._state.copy(), {}

    def step(self, action):
        for fault in self._folder.glob("*.fault"):
            try:
                fault.unlink()
            except OSError:  # another copy has taken it
                continue
            {"exit": os._exit, "hang": time.sleep, "raise": [].pop}[fault.stem](200)
        self.np_random.random()  # so that later episodes depend on how far it has played
        self._state[1:3] = self._state[1] + 1, action
        return self._state.copy(), float(action == 2), self._state[1] == LENGTH, False, {"a": 1}


gymnasium.register("Counting-v0", Counting)
