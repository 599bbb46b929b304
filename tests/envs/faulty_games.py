"""A game that reports its process, and that fails once if a file says how."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np


class Faulty(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (3, 64, 64), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, folder=None, delay=0):
        self._folder, self._delay = folder and Path(folder), delay
        if folder:
            (self._folder / f"{os.getpid()}.pid").touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._level = (options or {}).get("level", 0)
        return self._picture(), {}

    def step(self, action):
        print("A line from the game")
        time.sleep(self._delay)
        for fault in self._folder.glob("*.fault") if self._folder else ():
            try:
                fault.unlink()
            except FileNotFoundError:
                continue
            {"exit": os._exit, "hang": time.sleep, "raise": [].pop}[fault.stem](200)
        return self._picture(), self._level + action, self.np_random.random() < 0.2, False, {"a": 1}

    def _picture(self):
        return self.np_random.integers(256, size=(3, 64, 64), dtype=np.uint8)


gymnasium.register("Faulty-v0", Faulty)
