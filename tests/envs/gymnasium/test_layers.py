from contextlib import closing

import gymnasium
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from tiltyard.envs.gymnasium import GymnasiumEnvironment


def pole():
    return gymnasium.make("CartPole-v1")


def normalized():
    return wrappers.TimeLimit(wrappers.NormalizeObservation(pole()), 9)


class Whiten(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(pole())
        self.mean, self.var, self.count = 0, 1, 0


@pytest.mark.parametrize(
    ("source", "start"),
    [
        (lambda: normalized, "NormalizeObservation keeps running statistics"),
        (lambda: SyncVectorEnv([normalized] * 2), "NormalizeObservation keeps"),
        (lambda: AsyncVectorEnv([normalized], context="spawn"), "NormalizeObservation keeps"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([pole])), "NormalizeObs"),
        (lambda: lambda: wrappers.NormalizeReward(pole()), "NormalizeReward rescales rewards"),
        (lambda: Whiten, "Whiten keeps"),
    ],
)
def test_running_statistics_are_warned_of_by_name(source, start, caplog):
    with closing(GymnasiumEnvironment(source())):
        (warning,) = caplog.messages
    assert warning.startswith(start)


def test_frozen_statistics_are_the_same_everywhere(caplog):
    env = normalized()
    env.set_wrapper_attr("update_running_mean", False)
    GymnasiumEnvironment(lambda: env)
    assert not caplog.messages
