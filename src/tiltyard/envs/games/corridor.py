"""Remember a cue until the end of a corridor."""

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult
from tiltyard.errors import ConfigError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


class Corridor(Game):
    """The first of `length` decisions shows a cue, left or right, and the last must repeat it.

    The right answer earns 1 and the wrong one costs 1, so the best return is 1. Earlier actions
    change nothing, which leaves the agent no way to store the cue in the world: without memory
    every policy, like a random one, averages 0.
    """

    behavior = "Corridor"
    spec = BehaviorSpec((SensorSpec("view", (4,)),), ActionSpec(branches=(2,)))

    def __init__(self, agents: int, rng: np.random.Generator, *, length: int = 8) -> None:
        super().__init__(agents, rng)
        if length < 2:
            raise ConfigError("A corridor needs room for a cue and a choice. Use length=2 or more.")
        self.time_limit = length
        self._cue = np.zeros(agents, np.intp)
        self._place = np.zeros(agents, np.intp)
        # [cue, place] -> left cue, right cue, progress, time to choose
        self._views = np.zeros((2, length + 1, 4), np.float32)
        self._views[:, 0, :2] = np.eye(2)
        self._views[:, :, 2] = np.linspace(0, 1, length + 1)
        self._views[:, length - 1, 3] = 1

    def start(self, who: Agents, parameters: Parameters) -> None:
        self._cue[who] = self.rng.integers(2, size=len(who))
        self._place[who] = 0

    def step(self, actions: Actions) -> StepResult:
        self._place += 1
        chosen = self._place == self.time_limit
        prize = np.where(actions.discrete[:, 0] == self._cue, 1, -1)
        return (prize * chosen).astype(np.float32), chosen

    def observe(self) -> Observations:
        return (self._views[self._cue, self._place],)
