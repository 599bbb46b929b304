"""One behavior's results as they come in."""

from collections import deque

import numpy as np
import torch

from tiltyard.acting.agents import Episodes
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import Steps
from tiltyard.learners.rewards.signals import PER_STEP
from tiltyard.networks.distribution import ActionDistribution
from tiltyard.runs.reporting.statistics import (
    EPISODE_LENGTH,
    GROUP_REWARD,
    REWARD,
    REWARD_RATE,
    Statistics,
    StatValue,
)
from tiltyard.specs import ActionSpec

RECENT_EPISODES = 100
_MOST_BATCHES_HELD = 256


class EpisodeStats:
    def __init__(self, actions: ActionSpec, settings: BehaviorSettings) -> None:
        self.statistics = Statistics()
        self.recent_rewards: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._actions = actions
        self._extrinsic = settings.reward_signals.extrinsic
        self._with_groups = settings.hyperparameters.uses_groups
        self._distributions: list[Floats] = []

    @property
    def mean_reward(self) -> float | None:
        """Over the last hundred episodes."""
        return float(np.mean(self.recent_rewards)) if self.recent_rewards else None

    def add_decisions(self, distribution: Floats) -> None:
        # Held back, since one entropy calculation for many ticks costs about as much as for one.
        self._distributions.append(distribution)
        if len(self._distributions) == _MOST_BATCHES_HELD:
            self._add_entropy()

    def add_rewards(self, steps: Steps, taken: int) -> None:
        """So that a game whose episodes never end has a score too."""
        if taken and not self.recent_rewards:
            self.statistics.add(REWARD_RATE, 1_000 * float(steps.total_reward.sum()), taken)

    def add_episodes(self, episodes: Episodes) -> None:
        statistics, count = self.statistics, len(episodes.rows)
        self.recent_rewards.extend(episodes.reward.tolist())
        statistics.add_histogram(REWARD, episodes.reward)
        # ML-Agents leaves an episode's last step out of its length.
        statistics.add(EPISODE_LENGTH, int(episodes.length.sum()) - count, count)
        if self._with_groups and len(results := episodes.group_results):
            statistics.add_histogram(GROUP_REWARD, results)
        if self._extrinsic:
            total = float((episodes.reward + episodes.group_reward).sum())
            statistics.add("Policy/Extrinsic Reward", total * self._extrinsic.strength, count)

    def take(self) -> dict[str, StatValue]:
        """All figures since the last call."""
        self._add_entropy()
        figures = self.statistics.take()
        if self.recent_rewards:
            figures.pop(REWARD_RATE, None)
        if length := figures.get(EPISODE_LENGTH):
            # Learned rewards are computed in updates, which know nothing of whole episodes.
            for tag in [tag for tag in figures if tag.endswith(f" Reward{PER_STEP}")]:
                per_episode = figures[tag].mean * (length.mean + 1)
                figures[tag.removesuffix(PER_STEP)] = StatValue(length.aggregation, 1, per_episode)
        return figures

    def _add_entropy(self) -> None:
        if self._distributions:
            packed = torch.from_numpy(np.concatenate(self._distributions))
            entropy = ActionDistribution.from_packed(self._actions, packed).entropy()
            self.statistics.add("Policy/Entropy", float(entropy.sum()), len(entropy))
            self._distributions = []
