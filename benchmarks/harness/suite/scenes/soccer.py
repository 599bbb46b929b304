"""Unity's SoccerTwos, and the same game with one player a side."""

import numpy as np

from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

from .geometry import BODY, PHYSICS_STEP, Rays, axes, cast, walls
from .scene import Scene

BALL, OWN_GOAL, OTHER_GOAL, WALL, MATE, RIVAL = range(6)  # tags
AHEAD = Rays(per_side=5, degrees=60, length=20, tags=6)
BEHIND = Rays(per_side=1, degrees=45, length=20, tags=6)
STACK = 3
PITCH, GOAL = 15 + 7.5j, 0.005 + 3.5j  # half sizes
RADIUS = 0.55  # of the ball and of a player
PLAYER_MASS, PLAYER_DRAG, BALL_MASS, BALL_DRAG, BALL_BOUNCE = 25, 3, 3, 1, 0.8
KICK = 2000 * PHYSICS_STEP / BALL_MASS  # the speed that a player who runs forward adds to the ball
# By choice, in each physics step. A step to the side takes the place of a run.
RUNS, SIDESTEPS = 2 * np.array([0, 1, -1]), 2 * np.array([0, -0.3j, 0.3j])
TURNS = np.exp(1j * np.radians(100 * PHYSICS_STEP) * np.array([0, 1, -1]))


class SoccerTwos(Scene):
    """A goal ends the match. It costs one team 1, and earns the other the share of time left.

    Each player sees the pitch from its own side. Team 0 attacks towards +x.
    """

    behavior = "SoccerTwos"
    spec = BehaviorSpec(
        (
            SensorSpec("RayPerceptionSensor", (STACK * AHEAD.size,)),
            SensorSpec("RayPerceptionSensorReverse", (STACK * BEHIND.size,)),
        ),
        ActionSpec(branches=(3, 3, 3)),
    )
    teams = (0, 0, 1, 1)
    kick_off = (-7 + 1.5j, -7 - 1.5j)  # for team 0

    def build(self):
        size, arenas = len(self.teams), self.agents // len(self.teams)
        # [bodies, arenas], with the ball after the players.
        self._position, self._velocity = np.zeros((2, size + 1, arenas), complex)
        self._heading = np.ones((size, arenas), complex)
        self._side = 1 - 2 * np.array(self.teams)[:, None]
        self._decisions = np.zeros(arenas, np.intp)
        self._result = np.zeros(self.agents, np.float32)

        mass = np.array([*[PLAYER_MASS] * size, BALL_MASS])
        self._yield = (mass / (mass + mass[:, None]))[..., None]  # of each body, to each other
        self._keep = 1 - PHYSICS_STEP * np.array([*[PLAYER_DRAG] * size, BALL_DRAG])[:, None]
        self._bounce = np.array([*[0] * size, -BALL_BOUNCE])[:, None, None]
        self._limits = np.tile([PITCH.real, PITCH.imag], (size + 1, arenas, 1)) - RADIUS

        # [others, players]: the ball, then each player's mates, and then its rivals.
        self._others = np.array(
            [
                [size, *sorted({*range(size)} - {me}, key=lambda x: self.teams[x] != team)]
                for me, team in enumerate(self.teams)
            ]
        ).T
        centres, halves = walls(PITCH)
        ends = np.array([-PITCH.real, PITCH.real, *centres])
        self._fixed = np.tile(ends[:, None] * self._side.T, arenas)
        self._halves = np.array([*[RADIUS * (1 + 1j)] * size, GOAL, GOAL, *halves])[:, None] + BODY
        players = [MATE] * (size // 2 - 1) + [RIVAL] * (size // 2)
        self._tags = np.array([BALL, *players, OWN_GOAL, OTHER_GOAL, *[WALL] * 4])
        self._directions = np.concatenate([AHEAD.directions(), -BEHIND.directions()])

    def place(self, who):
        size = len(self.teams)
        arenas = who[::size] // size
        starts = np.tile(self.kick_off, 2)[:, None] + self.scatter(4 + 0j, size, len(arenas))
        angles = np.radians(self.rng.uniform(-10, 10, starts.shape))
        self._position[:-1, arenas] = starts * self._side
        self._position[-1, arenas] = self.scatter(2.5 + 2.5j, len(arenas))
        self._heading[:, arenas] = np.exp(1j * angles) * self._side
        self._velocity[:, arenas] = self._decisions[arenas] = 0

    def advance(self, choices):
        run, sidestep, turn = choices.reshape(-1, len(self.teams), 3).T
        push, turn = np.where(sidestep, SIDESTEPS[sidestep], RUNS[run]), TURNS[turn]
        position, velocity = self._position, self._velocity
        place, speed, ball = axes(position), axes(velocity), position[-1]
        may_kick, scorer = run == 1, np.zeros(len(ball))  # the side that has scored
        for _ in range(self.period):
            velocity[:-1] += push * self._heading
            self._heading *= turn
            velocity *= self._keep
            position += velocity * PHYSICS_STEP
            self._collide(may_kick)
            if (outside := np.abs(place) > self._limits).any():
                is_goal = outside[-1, :, 0] & (np.abs(ball.imag) < GOAL.imag) & (scorer == 0)
                scorer[is_goal] = np.sign(ball.real[is_goal])
                np.copysign(self._limits, place, out=place, where=outside)
                np.multiply(speed, self._bounce, out=speed, where=outside & (speed * place > 0))
        self._decisions += 1
        outcome = scorer * self._side
        result = np.where(outcome > 0, 1 - self._decisions / self.time_limit, outcome)
        self._result = result.T.astype(np.float32).ravel()
        return np.zeros(self.agents), (outcome != 0).T.ravel()

    def _collide(self, may_kick):
        """Part the bodies that overlap. A player kicks at most once in a decision."""
        apart = self._position[:, None] - self._position
        distance = np.abs(apart)
        body, other, arena = pairs = ((distance < 2 * RADIUS) & (distance > 0)).nonzero()
        if not len(body):
            return
        normal, share = apart[pairs] / distance[pairs], self._yield[body, other, 0]
        closing = ((self._velocity[other, arena] - self._velocity[body, arena]) / normal).real
        gain = share * np.maximum(closing, 0)
        is_ball = body == len(self.teams)
        kickers = other[is_ball], arena[is_ball]
        gain[is_ball] += KICK * may_kick[kickers]
        may_kick[kickers] = False
        np.add.at(self._position, (body, arena), normal * share * (2 * RADIUS - distance[pairs]))
        np.add.at(self._velocity, (body, arena), normal * gain)

    def group_reward(self):
        return self._result

    def sense(self):
        others = self._position[self._others].swapaxes(1, 2).reshape(-1, self.agents)
        offsets = np.concatenate([others, self._fixed]) - self._position[:-1].T.ravel()
        ranges = cast(offsets, self._halves, self._directions * self._heading.T.ravel())
        split = 2 * AHEAD.per_side + 1
        return AHEAD.read(ranges[:, :split], self._tags), BEHIND.read(ranges[:, split:], self._tags)

    def script(self):
        """Face the other goal from behind the ball, and run through it."""
        players, heading, ball = self._position[:-1], self._heading, self._position[-1]
        ball = ball + 0.1 * self._velocity[-1]
        shot = np.exp(1j * np.angle(self._side * (PITCH.real + 1) - ball))
        offset = (players - ball) / shot  # behind the ball is negative
        is_lined_up = (offset.real < 0) & (np.abs(offset.imag) < 0.4 - 0.5 * offset.real)
        detour = np.where(offset.real > 0, 1.5j * np.sign(offset.imag), 0)
        target = ball + shot * np.where(is_lined_up, -0.6, detour - 2)
        way = (target - players - 0.15 * self._velocity[:-1] * ~is_lined_up) / heading
        angle = np.angle(np.where(is_lined_up, way, (ball - players) / heading))
        turn = np.select([angle > 0.09, angle < -0.09], [1, 2], 0)
        is_straight = np.abs(way.imag) < np.abs(way.real) * np.where(is_lined_up, 0.25, 1)
        run = is_straight * np.where(way.real > 0, 1, 2)
        sidestep = ~is_straight * np.where(way.imag < 0, 1, 2)
        return np.stack([run, sidestep, turn]).T.reshape(self.agents, 3)


class SoccerOnes(SoccerTwos):
    """With no groups, so that a goal's reward is the player's own."""

    behavior = "SoccerOnes"
    teams = (0, 1)
    kick_off = (-7 + 0j,)

    def advance(self, choices):
        _, ended = super().advance(choices)
        return self._result, ended

    def group_reward(self):
        return None
