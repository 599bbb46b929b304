import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, MultiDiscrete, Tuple

import tiltyard
from tiltyard.envs.environment import Actions, Steps
from tiltyard.playback.samples import Sample
from tiltyard.specs import ActionSpec


def test_actions_are_compared_for_each_agent_and_within_its_episodes():
    spec, sample = ActionSpec(2, (2, 2), bounds=((0, 4), (-1, 1))), Sample("Test", 3)

    def tick(ended, waiting):
        agents = np.array([*ended, *waiting])
        steps = Steps(len(ended), agents, (), np.zeros(len(agents), "f4"), agents < 0)
        rows = np.array(list(waiting.values())).reshape(-1, 4)
        sample.add(steps)
        sample.add_actions(steps, Actions(rows[:, :2], rows[:, 2:].astype(int)), spec)

    tick([], {1: (0, 0, 0, 0), 2: (4, 1, 1, 1)})
    tick([], {2: (4, 1, 1, 1), 1: (4, 0, 0, 1)})  # 1 changes a branch, and jumps by 2 and 0
    tick([1], {1: (0, 1, 1, 0)})
    tick([], {1: (0, 1, 1, 0), 2: (4, 0, 1, 1)})  # 2 jumps by 0 and 1
    tick([1, 2], {})
    assert sample.action_changes == (1 / 4, (1 + 0.5) / 4)


class Idle(gymnasium.Env):
    observation_space = Box(0, 1, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, seed=None, options=None):
        return np.zeros(1, "f4"), {}

    def step(self, action):
        return np.zeros(1, "f4"), 0, False, False, {}


@pytest.mark.parametrize(
    ("space", "rate", "jump"),
    [
        (MultiDiscrete([2, 2]), 3 / 4, None),
        (Box(0, 10, (2,)), None, 2 / 3),
        (Tuple([Box(-1, 1, (1,)), MultiDiscrete([5])]), 4 / 5, 2 / 3),
    ],
)
def test_random_play_has_its_known_figures(space, rate, jump):
    options = {"episodes": 2, "max_decisions": 400, "seed": 0, "quiet": True}
    (score,) = tiltyard.evaluate("random", env=lambda: Idle(space), **options).scores
    assert (score.action_change_rate, score.action_jump) == pytest.approx((rate, jump), abs=0.05)
