"""A room with a goal at its far end, and the quirks and bugs that can be added to it."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

WAIT, RIGHT, LEFT, UP, DOWN = range(5)
MOVES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
LENGTH, WIDTH, LIMIT = 12, 2, 80
CORNER = (9, WIDTH)  # deep in the room, and off the path


class Room(gymnasium.Env):
    """It observes x, y and one value that a quirk may set."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = spaces.Discrete(5)

    def __init__(self, quirks="", render_mode=None):
        self.quirks, self.render_mode = quirks.split("+"), render_mode
        high = np.array([LENGTH, WIDTH, LIMIT] if self.has("declared") else [np.inf] * 3, "f")
        self.observation_space = spaces.Box(-high, high)
        self.unseeded, self.episodes = np.random.default_rng(0), 0

    def has(self, quirk):
        return quirk in self.quirks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time, self.extra, self.held = np.zeros(2), 0, 0.0, 0
        self.has_taken, self.episodes = False, self.episodes + 1
        self.luck = (options or {}).get("luck", 0)
        return self.observe(), {}

    def observe(self):
        noise = self.unseeded.normal(0, 0.02, 2) * self.has("noise")
        return np.array([*(self.place + noise), self.extra], "f")

    def render(self):
        picture = np.zeros((2 * WIDTH + 1, LENGTH + 1, 3), np.uint8)
        picture[int(self.place[1]) + WIDTH, int(self.place[0])] = 255
        return picture

    def step(self, action):
        self.time += 1
        before = tuple(self.place)
        if self.held > 0:
            self.held -= 1
        elif self.place[1] < -WIDTH and self.has("hole"):
            self.place[1] -= self.time
        else:
            self.place += MOVES[action]
            if not self.has("open"):
                self.place = self.place.clip((0, -WIDTH), (LENGTH, WIDTH))
        reward = 0.1 * (self.place[0] - before[0]) * self.has("progress")
        if self.has("clock"):
            self.extra = self.time
        if self.has("patrol"):
            self.extra = np.sin(self.time / 3)
        if self.has("last_action"):
            self.extra = action
        if self.has("jackpot") and self.np_random.random() < 0.002:
            reward, self.extra = 100.0, self.extra + 500
        if self.has("gamble") and action == WAIT:
            reward = self.np_random.choice([-1.0, 1.0])
        if tuple(self.place) != before and tuple(self.place) == CORNER:
            reward += self.enter_corner()
        if self.has("shifted") and self.place[0] == 6:
            self.extra = 90
        if self.has("overpaid") and self.place[0] == 6 != before[0]:
            reward = 40.0
        is_dead = self.has("dying") and self.held == 1
        has_won = before != tuple(self.place) == (LENGTH, 0)
        if has_won and self.has("podium"):
            self.held = LIMIT
        is_over = is_dead or (has_won and not self.has("podium"))
        is_late = self.time >= LIMIT
        is_over |= is_late and self.has("terminates_late")
        return self.observe(), reward + has_won, bool(is_over), is_late, {}

    def enter_corner(self):
        if self.has("raises"):
            raise KeyError(f"no tile at step {self.time}")
        if self.has("wears_out") and self.episodes > 3:
            raise RuntimeError("the pool of objects is empty")
        if self.has("lucky_error") and self.luck > 0.3 and np.random.random() < 0.5:  # noqa: NPY002
            raise ValueError("unlucky")
        if self.has("exits"):
            os._exit(7)
        while self.has("hangs"):
            time.sleep(0.01)
        is_late_trap = self.has("late_trap") and self.time > LIMIT / 2
        if self.has("trap") or self.has("knockout") or is_late_trap:
            self.held = LIMIT
        if self.has("stun") or self.has("dying"):
            self.held = 25
        if self.has("hole"):
            self.place[1] = -WIDTH - 1
        if self.has("nan_value"):
            self.extra = np.nan
        if self.has("overflow"):
            self.extra = 3 * LIMIT
        is_first, self.has_taken = not self.has_taken, True
        rewards = {
            "coin": 0.5 * is_first,
            "endless_coin": 0.5,
            "windfall": 50 * is_first,
            "chest": 50 * is_first * (self.np_random.random() < 0.05),
            "knockout": -1,
            "infinite_reward": np.inf,
        }
        return sum(reward for quirk, reward in rewards.items() if self.has(quirk))


gymnasium.register("Room-v0", Room)
