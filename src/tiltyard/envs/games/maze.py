"""Find the way out of a maze that pays only at its exit."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult
from tiltyard.errors import ConfigError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

PLAN = (
    "###########",
    "#S....#...#",
    "#.###.#.#.#",
    "#.#.....#.#",
    "###.#####.#",
    "#...#.....#",
    "#####.###.#",
    "#.....#...#",
    "#.#.#######",
    "#.#......E#",
    "###########",
)
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left and right

_marks = {(y, x): mark for y, row in enumerate(PLAN) for x, mark in enumerate(row) if mark != "#"}
_cells = {place: cell for cell, place in enumerate(_marks)}  # numbered in reading order
START, EXIT = map(list(_marks.values()).index, "SE")
# [cells, moves] A move into a wall stays where it is.
NEIGHBOUR = np.array(
    [[_cells.get((y + dy, x + dx), cell) for dy, dx in MOVES] for (y, x), cell in _cells.items()]
)
ONE_HOT = np.eye(len(_cells), dtype=np.float32)


def _shortest_route() -> list[int]:
    """The cells from the one beside the exit back to the start."""
    routes: dict[int, list[int]] = {EXIT: []}
    frontier = [EXIT]
    for cell in frontier:
        for neighbour in NEIGHBOUR[cell].tolist():
            if neighbour not in routes:
                routes[neighbour] = [*routes[cell], neighbour]
                frontier.append(neighbour)
    return routes[START]


ROUTE = np.array(_shortest_route())


class Maze(Game):
    """The agent sees which cell of a fixed maze it is in. The exit earns 1, and nothing else pays.

    `difficulty` sets how far back along the route an episode starts: 0 is beside the exit, and 1
    is 32 moves from it, where a random walk almost never arrives in time.
    """

    behavior = "Maze"
    spec = BehaviorSpec((SensorSpec("cell", (len(ONE_HOT),)),), ActionSpec(branches=(len(MOVES),)))
    parameters: ClassVar[Mapping[str, float]] = {"difficulty": 1.0}
    time_limit = 60

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        self._cell = np.zeros(agents, np.intp)

    def start(self, who: Agents, parameters: Parameters) -> None:
        difficulty = parameters["difficulty"]
        if len(wrong := difficulty[difficulty != difficulty.clip(0, 1)]):
            raise ConfigError(
                f"The environment parameter 'difficulty' came out as {wrong[0]:g}, but "
                f"{self.behavior} needs it from 0 to 1. Change its value or its sampler."
            )
        self._cell[who] = ROUTE[np.rint(difficulty * (len(ROUTE) - 1)).astype(np.intp)]

    def step(self, actions: Actions) -> StepResult:
        self._cell = NEIGHBOUR[self._cell, actions.discrete[:, 0]]
        out = self._cell == EXIT
        return out.astype(np.float32), out

    def observe(self) -> Observations:
        return (ONE_HOT[self._cell],)
