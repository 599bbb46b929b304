"""Experts to record, and a tiny task on which to imitate them."""

import numpy as np

from tests.networks.shapes import masks, observations
from tiltyard.acting.policy import Decision
from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.games.game import Game, GameEnvironment
from tiltyard.envs.unity.demos.writer import DemoWriter
from tiltyard.playback.recording import write_episodes
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


class Aim(Game):
    """Each step shows a new target. Hitting it earns 0.25, for a best return of 1.

    Targets are independent, so an action paired with the wrong observation teaches nothing.
    """

    behavior = "Aim"
    spec = BehaviorSpec((SensorSpec("target", (1,)),), ActionSpec(1, bounds=((0.0, 4.0),)))
    time_limit = 4

    def start(self, who, parameters):
        self._targets = self._draw()

    def step(self, actions):
        miss = np.abs(actions.continuous - Aimer.ideal(self._targets))[:, 0]
        self._targets = self._draw()
        return 0.25 * (1 - miss), np.zeros(self.agents, bool)

    def observe(self):
        return (self._targets,)

    def _draw(self):
        return self.rng.choice(np.float32([-1, 1]), (self.agents, 1))


class Aimer:
    memory_size = 0

    @staticmethod
    def ideal(target):
        return 2 + 1.2 * target

    def act(self, observations, mask, memory):
        aim = self.ideal(observations[0])
        return Decision(Actions(aim, np.zeros((len(aim), 0), np.int64)), aim, aim[:, :0], memory)


class Point(Aim):
    """Like `Aim`, but the action only names the target's side. Guessing returns 0."""

    spec = BehaviorSpec(Aim.spec.sensors, ActionSpec(branches=(2,)))

    def step(self, actions):
        agreement = (2 * actions.discrete - 1).astype("f4") * self._targets
        self._targets = self._draw()
        return 0.25 * agreement[:, 0], np.zeros(self.agents, bool)


class Pointer:
    memory_size = 0

    def __init__(self, sign):
        self._sign = sign

    def act(self, observations, mask, memory):
        side = (self._sign * observations[0] > 0).astype(np.int64)
        return Decision(Actions(memory, side), memory, memory, memory)


def aim(seed=0, game=Aim):
    return GameEnvironment(game(32, np.random.default_rng(seed)), seed)


def record_expert(path, environment, expert, episodes):
    with path.open("wb") as file:
        write_episodes(environment, lambda name, spec: expert, file, episodes)
    return path


def record_at_random(path, spec, lengths=(3, 6, 11), blank=False):
    """Tick t shows `observations(spec, 1, seed=t)`."""
    random, branches, tick = np.random.default_rng(0), spec.actions.branches, 0
    with path.open("wb") as file:
        writer = DemoWriter(file, "Test", spec, len(lengths))
        for length in lengths:
            for ended in [0] * length + [1]:
                seen = tuple(x * (not blank) for x in observations(spec, 1, seed=tick))
                mask = masks(spec, 1, seed=tick) if branches else None
                steps = Steps(ended, np.array([7]), seen, np.ones(1, "f4"), np.bool_([ended]), mask)
                continuous = random.uniform(-1, 1, (1, spec.actions.continuous)).astype("f4")
                choices = np.array([[random.integers(size) for size in branches]], np.int64)
                writer.add(steps, Actions(continuous, choices))
                tick += 1
        writer.finish()
    return path
