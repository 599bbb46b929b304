"""Find one key among several."""

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

COLOURS = 5
DOORS = 3
FEWEST_KEYS = 2
ONE_HOT = np.eye(COLOURS + DOORS, dtype=np.float32)


class Entities(Game):
    """Two to five keys lie in random order, each with a colour of its own and a door it opens.

    The vector sensor names a colour, and the episode's one decision picks a door: that key's earns
    1. The best return is 1 and a random pick gets 0.33. Going by the keys alone gets 0.61 at best.
    """

    behavior = "Entities"
    spec = BehaviorSpec(
        (SensorSpec("keys", (COLOURS, COLOURS + DOORS)), SensorSpec("wanted", (COLOURS,))),
        ActionSpec(branches=(DOORS,)),
    )
    time_limit = 1

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        self._keys = np.zeros((agents, COLOURS, COLOURS + DOORS), np.float32)
        self._wanted = np.zeros(agents, np.intp)
        self._answer = np.zeros(agents, np.intp)

    def start(self, who: Agents, parameters: Parameters) -> None:
        colours = self.rng.random((len(who), COLOURS)).argsort()
        doors = self.rng.integers(DOORS, size=colours.shape)
        keys = self.rng.integers(FEWEST_KEYS, COLOURS, len(who), endpoint=True)
        present = np.arange(COLOURS) < keys[:, None]
        self._keys[who] = (ONE_HOT[colours] + ONE_HOT[COLOURS + doors]) * present[..., None]
        wanted = np.arange(len(who)), self.rng.integers(keys)
        self._wanted[who] = colours[wanted]
        self._answer[who] = doors[wanted]

    def step(self, actions: Actions) -> StepResult:
        right = actions.discrete[:, 0] == self._answer
        return right.astype(np.float32), np.ones(self.agents, np.bool_)

    def observe(self) -> Observations:
        return self._keys.copy(), ONE_HOT[self._wanted, :COLOURS]
