"""Which of a PettingZoo game's agents `auto` takes for a group."""

from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from tiltyard.config.loading import AUTO_CONFIG, load_settings
from tiltyard.envs.opening import open_environment
from tiltyard.training.start.survey import Survey

REWARDS = {
    "own": lambda moves, is_last: moves - 0.01,
    "shared": lambda moves, is_last: np.full(len(moves), moves.mean()),
    "shared, with a cost": lambda moves, is_last: moves.mean() - np.arange(len(moves)),
    "shared unequally": lambda moves, is_last: moves.all() * (1.0 + np.arange(len(moves))),
    "sparse": lambda moves, is_last: np.full(len(moves), -1 if is_last else -0.01),
}


class Arenas(ParallelEnv):
    def __init__(self, agents, reward):
        self.possible_agents, self._pay = [f"agent_{i}" for i in range(agents)], REWARDS[reward]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self._time = self.possible_agents, 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self._time += 1
        rewards = self._pay(np.array([*actions.values()], float), is_last := self._time == 10)
        paid = dict(zip(actions, rewards, strict=True))
        return dict.fromkeys(actions, 0), paid, is_last, False, {}


@pytest.mark.parametrize(
    ("options", "is_group", "is_told"),
    [
        (["agents=32", "reward=own"], False, True),
        (["agents=2", "reward=own"], False, True),
        (["agents=32", "reward=sparse"], False, True),
        (["agents=1", "reward=own"], False, False),
        (["agents=32", "reward=shared"], True, False),
        (["agents=3", "reward=shared, with a cost"], True, False),
        (["agents=2", "reward=shared unequally"], True, False),
        (["agents=3", "reward=sparse"], True, False),
        (["agents=32", "reward=own", "group.agent=1"], True, False),
    ],
)
def test_rewards_that_are_not_shared_are_no_group(caplog, options, is_group, is_told):
    caplog.set_level("INFO", "tiltyard")
    name = f"pettingzoo:{__name__}:Arenas"
    settings = load_settings(AUTO_CONFIG, env=name, env_args=options, num_envs=2)
    with closing(open_environment(settings, None)) as game:
        game.reset()
        (survey := Survey(settings)).play(game, 1)
        game.reset()
        survey.see(game.receive().steps)
    assert survey.facts("agent", 1).has_groups == is_group
    assert ("not taken for a group" in caplog.text) == is_told
