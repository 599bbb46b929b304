"""What the scenes share: stacked sensors, a speed limit, and a body that walks and turns."""

import time
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult

from .geometry import BODY, PHYSICS_STEP, axes, cast, slide

FORWARD, BACKWARD, TURN_RIGHT, TURN_LEFT = 1, 2, 3, 4
_COMPASS = np.exp(1j * np.radians([0, *(s * a for a in range(15, 120, 15) for s in (1, -1))]))


class Scene(Game):
    """With `rate`, the game takes as long as one that makes so many agent steps a second."""

    period = 5  # physics steps in a decision
    max_step = 5000  # physics steps in an episode

    def __init__(self, agents: int, rng: np.random.Generator, *, rate: int | None = None) -> None:
        super().__init__(agents, rng)
        self.time_limit = self.max_step // self.period
        self._seconds = agents / rate if rate else 0
        self._seen = tuple(np.zeros((agents, *x.shape), np.float32) for x in self.spec.sensors)
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the state's arrays."""

    @abstractmethod
    def place(self, who: Agents) -> None:
        """Lay out these agents' arenas for a new episode."""

    @abstractmethod
    def advance(self, choices: np.ndarray) -> StepResult:
        """Play one decision."""

    @abstractmethod
    def sense(self) -> Sequence[np.ndarray]:
        """Each sensor's newest frame."""

    @abstractmethod
    def script(self) -> np.ndarray:
        """[agents, branches] choices of a good player that reads the true state."""

    def start(self, who: Agents, parameters: Parameters) -> None:
        self.place(who)
        self._seen = tuple(stack.copy() for stack in self._seen)
        for stack, frame in zip(self._seen, self.sense(), strict=True):
            stack[who] = 0
            stack[who, -frame.shape[1] :] = frame[who]

    def step(self, actions: Actions) -> StepResult:
        due = time.perf_counter() + self._seconds
        reward, ended = self.advance(actions.discrete)
        self._seen = tuple(
            np.concatenate([stack[:, frame.shape[1] :], frame], axis=1, dtype=np.float32)
            for stack, frame in zip(self._seen, self.sense(), strict=True)
        )
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
        return reward.astype(np.float32), ended

    def observe(self) -> Observations:
        return self._seen

    def scatter(self, half: complex, *shape: int) -> np.ndarray:
        """Random points in a box around the origin."""
        x, z = self.rng.uniform(-1, 1, (2, *shape))
        return x * half.real + 1j * z * half.imag


class Walkers:
    """Rigid bodies that are pushed or turned in each physics step, a whole decision at a time.

    Their actions are: none, forward, backward, turn right, turn left, step left and step right.
    """

    def __init__(self, scene: Scene, *, push: float, drag: float, degrees_a_second: float) -> None:
        self.position, self.velocity = np.zeros((2, scene.agents), complex)
        self.heading = np.ones(scene.agents, complex)
        self._rng = scene.rng
        self._angle = np.radians(degrees_a_second) * PHYSICS_STEP * scene.period
        self._turns = np.exp(1j * self._angle * np.array([0, 0, 0, -1, 1, 0, 0]))
        self._pushes = push * np.array([0, 1, -1, 0, 0, 0.75j, -0.75j])
        # After each physics step: what is left of a speed of 1, and what pushes of 1 have added.
        left = (1 - drag * PHYSICS_STEP) ** np.arange(1, scene.period + 1)
        added = left.cumsum()
        self._speeds = left[-1], added[-1]
        self._distances = left.sum() * PHYSICS_STEP, added.sum() * PHYSICS_STEP

    def place(self, who: Agents, position: np.ndarray) -> None:
        self.position[who], self.velocity[who] = position, 0
        self.heading[who] = np.exp(2j * np.pi * self._rng.random(len(who)))

    def drive(self, action: np.ndarray) -> np.ndarray:
        """Change velocity and heading, and return the move that open ground would allow."""
        push = self.heading * self._pushes[action]
        move = self._distances[0] * self.velocity + self._distances[1] * push
        self.velocity = self._speeds[0] * self.velocity + self._speeds[1] * push
        self.heading *= self._turns[action]
        return move

    def walk(self, action: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> None:
        """`halves` include the body's own."""
        wanted = self.drive(action)
        move = slide(centres - self.position, halves, wanted)
        self.position += move
        axes(self.velocity)[axes(move) != axes(wanted)] = 0

    def steer(self, velocity: np.ndarray) -> np.ndarray:
        """The action that brings each nearer to this velocity."""
        angle = np.angle((velocity - self.velocity) / self.heading)
        turn = np.where(angle > 0, TURN_LEFT, TURN_RIGHT)
        cases = [np.abs(angle) < self._angle, np.abs(angle) > np.pi - 2 * self._angle]
        return np.select(cases, [FORWARD, BACKWARD], turn)[:, None]

    def way_to(self, target: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
        """The heading nearest to the target's along which no box is close."""
        offset = target - self.position
        ways = _COMPASS[:, None] * np.exp(1j * np.angle(offset))
        bare, padded = (cast(centres - self.position, halves + pad, ways) for pad in (0, BODY))
        room = np.where(padded > 0, padded, bare).min(axis=0)
        return ways[(room > np.minimum(np.abs(offset), 8)).argmax(axis=0), np.arange(len(offset))]
