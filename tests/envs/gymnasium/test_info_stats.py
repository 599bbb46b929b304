from collections import Counter

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import tiltyard
from tests.envs.gymnasium.test_masks import HOLDERS
from tests.envs.playing import play
from tests.training.synthetic import small
from tiltyard.envs.environment import Stat
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.envs.gymnasium.info_stats import MOST_NAMES, InfoStats


class Race(gymnasium.Env):
    """Three steps, with a coin at the second and success at the third."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {"level": (options or {}).get("level", 4)}

    def step(self, action):
        self.time += 1
        info = {
            "is_success": np.bool_(self.time == 3),
            "car": {"speed": np.float32([self.time]), "name": "red", "place": np.zeros(2)},
            "legal_actions": np.array([1]),
        }
        return 0, 0.0, self.time == 3, False, info | ({"coin": 5} if self.time == 2 else {})


@pytest.mark.parametrize("holder", HOLDERS)
def test_each_episode_reports_its_last_values_and_their_means(holder):
    env = GymnasiumEnvironment(HOLDERS[holder](Race))
    episodes, stats = 0, Counter()
    for steps in play(env, 10):
        episodes += steps.ended
        stats.update(each[:2] for each in env.receive().stats if "episode/" not in each.name)
    expected = {"level": 4, "coin": 5, "car/speed": 3, "car/speed/mean": 2}
    expected |= {"is_success": 1, "is_success/mean": 1 / 3}
    assert episodes >= 3
    assert stats == dict.fromkeys(expected.items(), episodes)


def test_an_info_without_bounds_is_cut_short(caplog):
    info = {"hash": 10**400, "unknown": np.nan} | dict.fromkeys(range(2 * MOST_NAMES), 1)
    info["itself"] = info
    stats = InfoStats(1)
    stats.add(0, info)
    assert [each.name for each in stats.end_episode(0)] == [*map(str, range(MOST_NAMES))]
    assert len(caplog.messages) == 1


def test_they_serve_objectives_lessons_and_charts(tmp_path):
    criteria = {"behavior": "Agent", "measure": "stat", "stat": "is_success", "threshold": 0.9}
    lessons = [
        {"name": "first", "value": 1, "completion_criteria": criteria},
        {"name": "second", "value": 2},
    ]
    behavior = small(max_steps=120, summary_freq=60, objective={"stat": "car/speed/mean"})
    config = {
        "behaviors": {"Agent": behavior},
        "environment_parameters": {"level": {"curriculum": lessons}},
    }
    summaries = []
    result = tiltyard.train(
        config, env=Race, results_dir=str(tmp_path), callback=summaries.append, quiet=True
    )
    assert result.behaviors["Agent"].score == 2
    assert (summaries[-1].values["level"], summaries[-1].values["coin"]) == (2, 5)


def test_a_tensor_of_one_number_counts():
    stats = InfoStats(1)
    stats.add(0, {"loss": torch.tensor(2.0), "place": torch.zeros(2)})
    assert list(stats.end_episode(0)) == [Stat("loss", 2.0)]
