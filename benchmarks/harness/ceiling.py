"""A trainer that answers at once and learns nothing. Its one argument is the config."""

import sys
from contextlib import closing, suppress

import numpy as np

from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import Actions, Environment, GameClosed
from tiltyard.envs.opening import open_environment


def answer(environment: Environment, max_steps: int) -> None:
    environment.reset()
    while max_steps > 0:
        actions = {}
        for name, steps in environment.receive().steps.items():
            spec, waiting = environment.specs[name].actions, len(steps) - steps.ended
            actions[name] = Actions(
                np.zeros((waiting, spec.continuous), np.float32),
                np.zeros((waiting, len(spec.branches)), np.int64),
            )
            max_steps -= waiting
        environment.send(actions)


if __name__ == "__main__":
    settings = load_settings(sys.argv[1])
    (behavior,) = settings.behaviors.values()
    with closing(open_environment(settings, None)) as environment, suppress(GameClosed):
        answer(environment, behavior.max_steps)
