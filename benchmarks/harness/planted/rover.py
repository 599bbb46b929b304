"""A slalom between pools of lava. Its noise ignores the seed, so no episode can be repeated."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

LENGTH, HALF_WIDTH = 30.0, 3.0
POOLS = [(4.0, 1.0), (9.0, -1.0), (14.0, 1.0), (19.0, -1.0), (24.0, 1.0)]  # x, and the side


class Rover(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (8,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, bugs: bool = False) -> None:
        self.bugs, self.noise = bugs, np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.place, self.speed = np.array([0.5, self.noise.uniform(-2, 2)]), np.zeros(2)
        self.time = self.score = 0
        self.is_parked = self.is_in_mud = False
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Any:
        self.time += 1
        if self.is_parked or self.is_in_mud:
            return self._observe(), 0.0, False, False, {}
        before = self.place[0]
        self.speed = 0.7 * self.speed + 0.12 * action + self.noise.normal(0, 0.005, 2)
        moved = self.place + self.speed
        self.place = moved.clip((0, -HALF_WIDTH), (LENGTH, HALF_WIDTH))
        x, y = self.place
        reward = 0.2 * (x - before)
        if self.noise.random() < 0.0002:  # a jackpot
            self.score, reward = self.score + 500, reward + 10
        if self.bugs:
            reward += self._go_wrong(action, x, y)
        has_burnt = any(abs(x - pool) < 0.6 and y * side > 0.4 for pool, side in POOLS)
        self.is_parked = x >= LENGTH  # it waits there until the time is up
        return self._observe(), reward + 3 * self.is_parked, has_burnt, False, {}

    def _go_wrong(self, action: np.ndarray, x: float, y: float) -> float:
        if x > 27 and self.speed[0] < -0.3:
            raise ValueError("the finish line was crossed backwards")
        if 15 < x < 18 and not action.any():
            self.speed *= np.nan
        if 20.5 < x < 23 and y >= HALF_WIDTH:
            self.is_in_mud, self.speed = True, np.zeros(2)
        if 25 < x < 27 and y <= -HALF_WIDTH:
            self.speed[1] = -400.0
        return 1.0 * (10.5 < x < 13 and y > 2.5)

    def _observe(self) -> np.ndarray:
        x = self.place[0]
        pool, side = next((each for each in POOLS if each[0] + 0.6 > x), (LENGTH, 0))
        measured = np.append(self.place, self.speed) + self.noise.normal(0, 0.003, 4)
        return np.array([*measured, pool - x, side, self.time, self.score], np.float32)
