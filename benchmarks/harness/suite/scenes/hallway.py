"""Unity's Hallway."""

import numpy as np

from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

from .geometry import BODY, NOWHERE, Rays, cast, overlaps, walls
from .scene import Scene, Walkers

O_GOAL, X_GOAL, O_SYMBOL, X_SYMBOL, WALL = range(5)  # tags, and the first four boxes
RAYS = Rays(per_side=2, degrees=70, length=12, tags=5)
STACK = 3
HALL, GOAL, SYMBOL = 10 + 25j, 2 + 2j, 2 + 0.5j  # half sizes
GOAL_PLACE = 7 + 22.29j


class Hallway(Scene):
    """A symbol stands halfway along a hall. Of two goals at its end, the matching one earns 1.

    The other costs 0.1. The symbol is out of sight by the time that the goals are in range.
    """

    behavior = "Hallway"
    spec = BehaviorSpec(
        (
            SensorSpec("RayPerceptionSensor", (STACK * RAYS.size,)),
            SensorSpec("VectorSensor", (STACK,)),
        ),
        ActionSpec(branches=(5,)),
    )
    period, max_step = 6, 3000

    def build(self):
        # The scene's drag is 2, with no allowance for the floor. Unity's own model needs this one.
        self._body = Walkers(self, push=1.5, drag=4, degrees_a_second=150)
        centres, halves = walls(HALL)
        self._centres = np.tile(np.array([0, 0, 0, 0, *centres])[:, None], self.agents)
        self._halves = np.array([GOAL, GOAL, SYMBOL, SYMBOL, *halves])[:, None] + BODY
        self._tags = np.array([O_GOAL, X_GOAL, O_SYMBOL, X_SYMBOL, *[WALL] * 4])
        self._directions = RAYS.directions()
        self._answer, self._decisions = np.zeros((2, self.agents), np.intp)

    def place(self, who):
        answer, side = self.rng.integers(2, size=(2, len(who)))
        symbol, start = self.scatter(3 + 5j, 2, len(who))
        self._centres[side, who] = GOAL_PLACE
        self._centres[1 - side, who] = -GOAL_PLACE.conjugate()
        self._centres[O_SYMBOL + answer, who] = symbol
        self._centres[X_SYMBOL - answer, who] = NOWHERE
        self._body.place(who, start - 15j)
        self._answer[who], self._decisions[who] = answer, 0

    def advance(self, choices):
        self._body.walk(choices[:, 0], self._centres, self._halves)
        self._decisions += 1
        on_o, on_x = overlaps(self._centres[:2] - self._body.position, GOAL + 1.1 * BODY)
        ended = on_o | on_x
        prize = np.where(on_x == self._answer, 1, -0.1)
        return np.where(ended, prize, -1 / self.time_limit), ended

    def sense(self):
        body = self._body
        ranges = cast(self._centres - body.position, self._halves, self._directions * body.heading)
        return RAYS.read(ranges, self._tags), self._decisions[:, None] / self.time_limit

    def script(self):
        goal = np.choose(self._answer, self._centres[:2])
        symbols = slice(O_SYMBOL, WALL)
        way = self._body.way_to(goal, self._centres[symbols], self._halves[symbols])
        return self._body.steer(20 * way)
