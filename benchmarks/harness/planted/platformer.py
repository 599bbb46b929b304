"""A long level of pits, which random play does not survive, with three ledges above it."""

import os
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

WAIT, LEFT, RIGHT, JUMP, CLIMB, ATTACK = range(6)
END, SHOP, SWORD, DOOR, BRIDGE, BOSS = 80, 22, 28, 34, 57, 74
PITS = frozenset((3, 7, 12, 18, 25, 31, 37, 43, 49, 54, 60, 65, 71, 77))
LADDERS, LEDGE = (14, 45, 67), 6  # each ledge runs from its ladder for that many tiles
COIN, WEB, CRATE, GAP = (18, 1), (16, 1), (51, 1), (73, 1)


class Platformer(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = spaces.Box(np.float32(0), np.array([END + 1, 1, 1, 1, 1, 1], np.float32))
    action_space = spaces.Discrete(6)

    def __init__(self, bugs: bool = False, render_mode: str | None = None) -> None:
        self.bugs, self.render_mode = bugs, render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.x = self.furthest = int(self.np_random.integers(2))
        self.y = self.time = self.stunned = 0
        self.facing, self.aim, self.has_sword, self.has_coin = 1, 0.0, False, False
        return self._observe(), {}

    def step(self, action: int) -> Any:
        self.time += 1
        before = self.x, self.y
        if self.y < 0:
            self.y -= 1
        elif self.stunned:
            self.stunned -= 1
        elif not (self.bugs and before == CRATE):
            self._act(action)
        place, reward = (self.x, self.y), 0.1 * max(self.x - self.furthest, 0) - 0.01
        self.furthest = max(self.x, self.furthest)
        self.has_sword |= place == (SWORD, 0)
        if place != before:
            self.stunned = 15 * (place == WEB)
            if place == COIN and (self.bugs or not self.has_coin):
                self.has_coin, reward = True, reward + 0.5
        has_died, has_won = self.y == 0 and self.x in PITS, self.x >= END
        return self._observe(), reward + 2 * has_won - has_died, has_died or has_won, False, {}

    def _act(self, action: int) -> None:
        if action in (LEFT, RIGHT, JUMP):
            self.facing = {LEFT: -1, RIGHT: 1}.get(action, self.facing)
            self.x = max(self.x + self.facing * (1 + (action == JUMP)), 0)
            if self.y:
                ladder = min(LADDERS, key=lambda each: abs(each - self.x))
                self.x = min(max(self.x, ladder), ladder + LEDGE)
        elif action == CLIMB and self.x in LADDERS:
            self.y = 1 - self.y
        if not self.bugs:
            return
        if (self.x, self.y) == GAP:
            self.y = -1
        if action == ATTACK and self.x == BOSS and self.facing < 0:
            raise IndexError("no hit box behind the boss")
        if action == ATTACK and self.x == BRIDGE:
            self.aim = float("nan")
        if action == ATTACK and self.x == SHOP and self.has_sword:
            os._exit(139)
        while action == CLIMB and self.x == DOOR:
            time.sleep(0.01)

    def _observe(self) -> np.ndarray:
        pit = self.x + self.facing in PITS, self.x + 2 * self.facing in PITS
        return np.array([self.x, self.y, *pit, self.aim + self.has_sword, self.time / 250], "f")

    def render(self) -> np.ndarray:
        picture = np.full((8, END + 2, 3), (200, 225, 250), np.uint8)
        picture[5, [x for x in range(END + 2) if x not in PITS]] = 90, 70, 50
        for ladder in LADDERS:
            picture[2, ladder : ladder + LEDGE + 1] = 90, 70, 50
        picture[min(4 - 3 * self.y, 7), self.x] = 220, 30, 30
        return picture.repeat(4, axis=0).repeat(4, axis=1)
