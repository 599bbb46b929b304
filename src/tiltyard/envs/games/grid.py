"""Walk to the target that the goal asks for, seeing only pixels."""

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

SIDE = 4  # cells
CELL = 5  # pixels
STEP_COST = 0.01

_rows, _columns = np.divmod(np.arange(SIDE * SIDE), SIDE)
# [cells, moves] for up, down, left and right
OPEN = np.stack((_rows > 0, _rows < SIDE - 1, _columns > 0, _columns < SIDE - 1), axis=1)
NEIGHBOUR = np.arange(SIDE * SIDE)[:, None] + OPEN * np.array((-SIDE, SIDE, -1, 1))
# [cells, height, width] one colour channel with that cell lit
LIT = 255 * np.eye(SIDE * SIDE, dtype=np.uint8).reshape(-1, SIDE, SIDE)
LIT = LIT.repeat(CELL, axis=1).repeat(CELL, axis=2)
GOALS = np.eye(2, dtype=np.float32)


class Grid(Game):
    """A blue agent, a red target and a green one. The goal sensor says which target is wanted.

    Reaching it earns 1, reaching the other costs 1, and any other move costs 0.01. Moves into a
    wall are masked. The best mean return is 0.98 and a random walk gets about -0.1. No policy
    that ignores the goal averages above 0.
    """

    behavior = "Grid"
    spec = BehaviorSpec(
        (
            SensorSpec("camera", (3, SIDE * CELL, SIDE * CELL), "uint8"),
            SensorSpec("goal", (2,), is_goal=True),
        ),
        ActionSpec(branches=(4,)),
    )
    time_limit = 30

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        self._cells = np.zeros((agents, 3), np.intp)  # of the red, green and blue piece
        self._red, self._green, self._walker = self._cells.T
        self._goal = np.zeros(agents, np.intp)

    def start(self, who: Agents, parameters: Parameters) -> None:
        self._cells[who] = self.rng.random((len(who), SIDE * SIDE)).argsort()[:, :3]
        self._goal[who] = self.rng.integers(2, size=len(who))

    def step(self, actions: Actions) -> StepResult:
        self._walker[:] = NEIGHBOUR[self._walker, actions.discrete[:, 0]]
        on_green = self._walker == self._green
        arrived = on_green | (self._walker == self._red)
        prize = np.where(on_green == self._goal, 1, -1)
        return np.where(arrived, prize, -STEP_COST).astype(np.float32), arrived

    def observe(self) -> Observations:
        return LIT[self._cells], GOALS[self._goal]

    def action_mask(self) -> NDArray[np.bool_]:
        return OPEN[self._walker]
