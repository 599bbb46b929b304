"""Playing a game at random, to find out what its spec does not say."""

from collections.abc import Iterator

import numpy as np

from tiltyard.envs.environment import Actions, Environment, Tick


class RandomPlay:
    """The ticks of a game that has just been reset, as it is played at random within its masks."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.has_moved = False

    def __iter__(self) -> Iterator[Tick]:
        game, random = self._environment, np.random.default_rng(0)
        while True:
            yield (tick := game.receive())
            actions = {}
            for name, steps in tick.steps.items():
                if len(steps) > steps.ended:
                    spec = game.specs[name].actions
                    actions[name] = Actions(*spec.sample(steps.choosable(spec), random))
            self.has_moved = True
            game.send(actions)
