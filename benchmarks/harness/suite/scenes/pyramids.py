"""Unity's Pyramids."""

import numpy as np

from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

from .geometry import BODY, NOWHERE, Rays, cast, overlaps, walls
from .scene import Scene, Walkers

BLOCK, WALL, GOAL, SWITCH_OFF, SWITCH_ON, STONE = range(6)  # tags
FANS = [Rays(per_side=3, degrees=degrees, length=35, tags=6) for degrees in (70, 65, 75)]
ROOM = 28  # the side of each of nine
ROOMS = ROOM * np.array([x + z * 1j for x in (-1, 0, 1) for z in (-1, 0, 1)])
JUNCTIONS = [ROOM / 2 * (x + z * 1j) for x in (-1, 1) for z in (-1, 1)]
SPAWN, PYRAMID, SWITCH, BRICK = 7 + 7j, 2.5 + 2.5j, 2 + 2j, 1 + 1j  # half sizes
ARM = 8  # of the cross of walls at each junction
# The first boxes. Only one of each pair is in play at a time.
OFF, ON, TOWER, GOLD = range(4)
STONES = slice(4, 10)


class Pyramids(Scene):
    """A switch in one of nine rooms raises a pyramid in another, with a gold brick on top.

    Running into that pyramid topples it, and touching the fallen brick earns 2. Six other rooms
    hold stone pyramids. Only the third sensor looks high enough to see the brick on its pyramid.
    """

    behavior = "Pyramids"
    spec = BehaviorSpec(
        (
            *(SensorSpec(f"RayPerceptionSensor{n}", (fan.size,)) for n, fan in enumerate(FANS)),
            SensorSpec("VectorSensor", (4,)),
        ),
        ActionSpec(branches=(5,)),
    )

    def build(self):
        self._body = Walkers(self, push=2, drag=2, degrees_a_second=200)
        centres, halves = walls(1.5 * ROOM * (1 + 1j))
        centres = [*[NOWHERE] * 10, *JUNCTIONS * 2, *centres]
        arms = [ARM + 1j] * 4 + [1 + ARM * 1j] * 4
        halves = [SWITCH, SWITCH, PYRAMID, BRICK, *[PYRAMID] * 6, *arms, *halves]
        self._centres = np.tile(np.array(centres)[:, None], self.agents)
        self._halves = np.array(halves)[:, None] + BODY
        low, high = (
            np.array([SWITCH_OFF, SWITCH_ON, tower, GOAL, *[STONE] * 6, *[BLOCK] * 8, *[WALL] * 4])
            for tower in (STONE, GOAL)
        )
        self._tags = low, low, high
        self._directions = np.concatenate([fan.directions() for fan in FANS])
        self._site = np.zeros(self.agents, complex)  # where the pyramid will rise

    def place(self, who):
        rooms = ROOMS[self.rng.random((len(ROOMS), len(who))).argsort(axis=0)]
        start, switch, self._site[who], *stones = rooms + self.scatter(SPAWN, *rooms.shape)
        self._body.place(who, start)
        self._centres[: STONES.start, who] = NOWHERE
        self._centres[OFF, who], self._centres[STONES, who] = switch, stones

    def advance(self, choices):
        centres = self._centres
        self._body.walk(choices[:, 0], centres, self._halves)
        touches = overlaps(centres[:4] - self._body.position, self._halves[:4] + BODY / 2)
        if (pressed := touches[OFF]).any():
            centres[ON, pressed], centres[TOWER, pressed] = (
                centres[OFF, pressed],
                self._site[pressed],
            )
            centres[OFF, pressed] = NOWHERE
        if (toppled := touches[TOWER]).any():
            centres[GOLD, toppled] = self._site[toppled] + self.scatter(PYRAMID, toppled.sum())
            centres[TOWER, toppled] = NOWHERE
        return np.where(touches[GOLD], 2, -1 / self.time_limit), touches[GOLD]

    def sense(self):
        body = self._body
        ranges = cast(self._centres - body.position, self._halves, self._directions * body.heading)
        by_fan = ranges.reshape(len(ranges), len(FANS), -1, self.agents).swapaxes(0, 1)
        local = body.velocity / body.heading
        vector = np.zeros((self.agents, 4), np.float32)  # the switch, and speed right, up, forward
        vector[:, 0] = self._centres[OFF] == NOWHERE
        vector[:, 1], vector[:, 3] = -local.imag, local.real
        return *map(Rays.read, FANS, by_fan, self._tags), vector

    def script(self):
        """Go from door to door until it is in the room of the next thing to touch."""
        body, (off, _, tower, gold) = self._body, self._centres[:4]
        target = np.select([off != NOWHERE, tower != NOWHERE], [off, tower], gold)
        here = np.round(body.position / ROOM)
        rooms = np.round(target / ROOM) - here
        way = np.where(rooms.real, np.sign(rooms.real), 1j * np.sign(rooms.imag))
        target = np.where(way, ROOM * (here + 0.6 * way), target)
        in_the_way = [ON, *range(STONES.start, len(self._centres))]
        return body.steer(
            20 * body.way_to(target, self._centres[in_the_way], self._halves[in_the_way])
        )
