"""Unity's PushBlock."""

import numpy as np

from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

from .geometry import BODY, PHYSICS_STEP, Rays, axes, cast, overlaps, slide, walls
from .scene import Scene, Walkers

BLOCK_TAG, GOAL_TAG, WALL_TAG = range(3)
RAYS = Rays(per_side=3, degrees=90, length=12, tags=3)
STACK = 3
ROOM, BLOCK, GOAL = 12.5 + 12.5j, 1 + 1j, 12.5 + 2j  # half sizes
GOAL_PLACE = 10.5j
BLOCK_DRAG, BLOCK_FRICTION = 0.5, 3  # a share of its speed, and units a second, lost each second


class PushBlock(Scene):
    """Pushing a block onto the strip along one wall earns 5.

    The block weighs as much as the agent, and slides without turning. The second sensor looks over
    the block and the strip, so it sees only walls.
    """

    behavior = "PushBlock"
    spec = BehaviorSpec(
        tuple(
            SensorSpec(name, (STACK * RAYS.size,))
            for name in ("OffsetRayPerceptionSensor", "RayPerceptionSensor")
        ),
        ActionSpec(branches=(7,)),
    )

    def build(self):
        self._body = Walkers(self, push=2, drag=4, degrees_a_second=200)
        centres, halves = walls(ROOM)
        self._centres = np.tile(np.array([0, GOAL_PLACE, *centres])[:, None], self.agents)
        self._halves = np.array([BLOCK, GOAL, *halves])[:, None] + BODY
        self._tags = np.array([BLOCK_TAG, GOAL_TAG, *[WALL_TAG] * 4])
        self._directions = RAYS.directions()
        self._block, self._block_velocity = self._centres[0], np.zeros(self.agents, complex)

    def place(self, who):
        self._block[who], self._block_velocity[who] = self.scatter(ROOM / 2, len(who)), 0
        while len(who):
            self._body.place(who, self.scatter(ROOM / 2, len(who)))
            who = who[overlaps(self._block[who] - self._body.position[who], BLOCK + 5 * BODY)]

    def advance(self, choices):
        body, block, seconds = self._body, self._block, self.period * PHYSICS_STEP
        speed = np.abs(self._block_velocity) + 1e-9
        self._block_velocity *= np.maximum(1 - seconds * (BLOCK_DRAG + BLOCK_FRICTION / speed), 0)
        move, drift = body.drive(choices[:, 0]), self._block_velocity * seconds

        # Along an axis where they meet, they share the rest of the move, and their momentum.
        closing = move - drift
        shared = (closing - slide((block - body.position)[None], self._halves[:1], closing)) / 2
        meet = axes(shared) != 0
        ours, its = axes(body.velocity), axes(self._block_velocity)
        ours[meet] = its[meet] = (ours + its)[meet] / 2
        block += drift + shared
        body.position += move - shared

        rebound = _keep_inside(block, its, ROOM.real - BLOCK.real) * meet
        axes(body.position)[:] += rebound
        ours[rebound != 0] = 0
        _keep_inside(body.position, ours, ROOM.real - 1.02 * BODY.real)
        scored = block.imag > (GOAL_PLACE - GOAL - BLOCK).imag
        return 5 * scored - 1 / self.time_limit, scored

    def sense(self):
        body = self._body
        ranges = cast(self._centres - body.position, self._halves, self._directions * body.heading)
        return RAYS.read(ranges[2:], self._tags[2:]), RAYS.read(ranges, self._tags)

    def script(self):
        """Get behind the block without touching it, and then push."""
        body = self._body
        offset = self._block - body.position
        is_behind, is_beside = offset.imag > 1.5, np.abs(offset.real) > 2.2
        side = np.where(np.abs(self._block.real) > 9, self._block.real, offset.real)
        aim = np.select(
            [is_behind & (np.abs(offset.real) < 1.4), is_behind, is_beside],
            [offset.real + 5j, offset - 2.5j, offset - 3 * np.sign(offset.real) - 3.5j],
            offset.real - 3.5 * np.sign(side),
        )
        # Moves in the order of their actions: none, forward, backward, left and right.
        change = (3 * aim - 0.7 * body.velocity) / body.heading
        best = np.abs(change - 3 * np.array([0, 1, -1, 0.75j, -0.75j])[:, None]).argmin(axis=0)
        return np.array([0, 1, 2, 5, 6])[best, None]


def _keep_inside(points: np.ndarray, velocities: np.ndarray, limit: float) -> np.ndarray:
    """Stop the points at the walls, and return how far that moved them along each axis."""
    place = axes(points)
    rebound = np.minimum(np.maximum(place, -limit), limit) - place
    place += rebound
    velocities[rebound != 0] = 0
    return rebound
