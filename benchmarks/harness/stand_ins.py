"""Games with the shapes of Unity scenes that no built-in game has, and nothing to learn.

They ignore their actions, so with one seed every trainer gets the very same episodes.
"""

from typing import ClassVar

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import (
    Agents,
    Game,
    GameEnvironment,
    Observations,
    Parameters,
    Rewards,
    StepResult,
)
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

VIEWS = 512  # made in advance, which leaves the player with only the cost of sending them


class StandIn(Game):
    behavior = "StandIn"
    time_limit = 1000
    population: ClassVar[int]
    mean_episode: ClassVar[int]

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        self._views = np.stack([self.draw_view() for _ in range(VIEWS)])

    def draw_view(self) -> np.ndarray:
        return self.rng.standard_normal(self.spec.sensors[0].shape, np.float32)

    def start(self, who: Agents, parameters: Parameters) -> None:
        """Nothing carries over from one step to the next."""

    def step(self, actions: Actions) -> StepResult:
        size = len(self.teams)
        over = self.rng.random(self.agents // size) < 1 / self.mean_episode
        return self.rng.random(self.agents, np.float32) - 0.5, over.repeat(size)

    def observe(self) -> Observations:
        return (self._views[self.rng.integers(VIEWS, size=self.agents)],)


class Joints(StandIn):
    """A body with many joints."""

    spec = BehaviorSpec((SensorSpec("body", (158,)),), ActionSpec(continuous=20))
    population, mean_episode = 10, 100


class Camera(StandIn):
    """A rendered scene: flat shapes on a shaded floor."""

    spec = BehaviorSpec((SensorSpec("camera", (3, 64, 84), "uint8"),), ActionSpec(branches=(5,)))
    population, mean_episode = 8, 20

    def draw_view(self) -> np.ndarray:
        _, height, width = shape = self.spec.sensors[0].shape
        picture = np.empty(shape, np.uint8)
        picture[:] = np.linspace(60, 180, height)[:, None]
        for top, left in self.rng.integers((height, width), size=(6, 2)):
            picture[:, top : top + 12, left : left + 12] = self.rng.integers(256, size=(3, 1, 1))
        return picture


class Teams(StandIn):
    """Two against two, with a group reward."""

    spec = BehaviorSpec((SensorSpec("rays", (64,)),), ActionSpec(branches=(3, 3, 3)))
    teams = (0, 0, 1, 1)
    population, mean_episode = 32, 100
    _prize = np.float32(0)

    def step(self, actions: Actions) -> StepResult:
        reward, over = super().step(actions)
        self._prize = over * np.resize(np.float32((1, 1, -1, -1)), self.agents)
        return np.zeros_like(reward), over

    def group_reward(self) -> Rewards:
        return np.resize(self._prize, self.agents)


STAND_INS = {"stand-in:joints": Joints, "stand-in:camera": Camera, "stand-in:teams": Teams}


def open_stand_in(name: str, copies: int, seed: int) -> GameEnvironment:
    kind = STAND_INS[name]
    return GameEnvironment(kind(kind.population * copies, np.random.default_rng(seed)), seed)
