"""Keep a ball on a plate by tilting it."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult
from tiltyard.errors import ConfigError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

SECONDS = 0.1  # between decisions
TURN = math.radians(3)  # per decision, at full action
MAX_TILT = math.radians(30)
START_TILT = math.radians(10)
START_OFFSET = 1.5  # metres from the centre
DROP_HEIGHT = 3.0
EDGE = 3.0
ROLLING = 5 / 7  # the share of a slope's pull that a solid sphere turns into speed
DRAG = 1.0  # per second, for a ball of unit size and mass
KEPT, DROPPED = np.float32(0.1), np.float32(-1)


class Ball(Game):
    """A ball falls off-centre on a tilted plate. The two actions turn the plate about its axes.

    Each decision earns 0.1 while the ball stays on, for at most 1000, and losing it costs 1. The
    best return is 100. Acting at random gets about 3, and doing nothing about 5.
    """

    behavior = "3DBall"
    spec = BehaviorSpec((SensorSpec("state", (8,)),), ActionSpec(continuous=2))
    parameters: ClassVar[Mapping[str, float]] = {"mass": 1.0, "scale": 1.0, "gravity": 9.81}
    time_limit = 1000

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        # Agents lie along the last axis, so that each quantity is a contiguous view.
        self._state = np.zeros((8, agents), np.float32)
        self._tilt, self._position, self._velocity = self._state[:6].reshape(3, 2, agents)
        self._height, self._sink_rate = self._state[6:]
        self._fall = np.zeros(agents, np.float32)  # speed gained per decision in the air
        self._roll = np.zeros(agents, np.float32)  # the same on the plate, per unit of slope
        self._coast = np.zeros(agents, np.float32)  # share of speed that drag leaves

    def start(self, who: Agents, parameters: Parameters) -> None:
        mass, scale, gravity = parameters["mass"], parameters["scale"], parameters["gravity"]
        if np.min((mass, scale, gravity)) <= 0:
            name = min(parameters, key=lambda name: parameters[name].min())
            raise ConfigError(
                f"The environment parameter {name!r} came out as {parameters[name].min():g}, but "
                f"{self.behavior} needs it above 0. Change its value or its sampler."
            )
        tilt, offset = self.rng.uniform(-1, 1, (2, 2, len(who)))
        self._state[:, who] = 0
        self._tilt[:, who] = START_TILT * tilt
        self._position[:, who] = START_OFFSET * offset
        self._height[who] = DROP_HEIGHT
        self._fall[who] = gravity * SECONDS
        self._roll[who] = ROLLING * gravity * SECONDS
        # Stokes' law: the force grows with the ball's width, and a heavy ball feels it less.
        self._coast[who] = np.exp(-DRAG * SECONDS * scale / mass)

    def step(self, actions: Actions) -> StepResult:
        self._tilt += TURN * actions.continuous.T
        self._tilt.clip(-MAX_TILT, MAX_TILT, out=self._tilt)

        push = np.sin(self._tilt) * self._roll
        if np.count_nonzero(self._height):
            self._sink_rate += self._fall
            self._height -= SECONDS * self._sink_rate
            landed = self._height <= 0
            self._state[6:, landed] = 0
            push *= landed
        self._velocity *= self._coast
        self._velocity += push
        self._position += SECONDS * self._velocity

        beyond = np.abs(self._position) > EDGE
        dropped = beyond[0] | beyond[1]
        return np.where(dropped, DROPPED, KEPT), dropped

    def observe(self) -> Observations:
        return (self._state.T.copy(),)
