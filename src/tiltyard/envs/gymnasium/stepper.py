"""What the two ways of stepping Gymnasium environments have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Stat, Steps
from tiltyard.envs.gymnasium.info_stats import InfoStats
from tiltyard.envs.gymnasium.observations import ObservationCodec, Observations
from tiltyard.envs.rendering import VideoFrames
from tiltyard.envs.sampling import Among, ParameterDraws, first_seed
from tiltyard.specs import BehaviorSpec

Agents = NDArray[np.int64]
View = tuple[Observations, NDArray[np.bool_] | None]  # what some agents see, and their masks


class Stepper(ABC):
    """Steps some environments, each an agent, and restarts those whose episodes end."""

    spec: BehaviorSpec
    observations: ObservationCodec
    action_space: Any  # of one agent
    unscaled: Sequence[int]  # the image sensors whose scale only their values can tell
    may_hide_stacks: bool  # which only playing the game can tell

    def __init__(self, agents: int, seed: int, among: Among = None) -> None:
        self._everyone = np.arange(agents, dtype=np.int64)
        self._among = among
        self.reseed(seed)
        self._info_stats = InfoStats(agents)
        self._stats: list[Stat] = []
        self.seeds: Iterator[int | None] = repeat(None)  # for episodes after the first
        self.after_step: Callable[[], object] = tuple

    def reseed(self, seed: int) -> None:
        self._draws = ParameterDraws(seed, self._among)
        self._first_seed = first_seed(seed, len(self._everyone), self._among)

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._draws.update(parameters)

    def reset(self, *, seeded: bool) -> Steps:
        self._info_stats.clear()
        observations, mask = self._reset_all(self._first_seed if seeded else None)
        agents = len(self._everyone)
        reward, terminated = np.zeros(agents, np.float32), np.zeros(agents, np.bool_)
        return Steps(0, self._everyone, observations, reward, terminated, mask)

    def take_stats(self) -> Sequence[Stat]:
        """Those of the episodes that have ended since the last call."""
        stats, self._stats = self._stats, []
        return stats

    @abstractmethod
    def step(self, actions: Actions | None) -> Steps:
        """Carry out the waiting agents' actions, which are None when nobody is waiting."""

    @abstractmethod
    def given_observations(self) -> Sequence[Any]:
        """Each environment's latest, as it gave it."""

    @abstractmethod
    def render(self, agent: int) -> VideoFrames: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset_all(self, first_seed: int | None) -> View: ...

    def _report(self, ended: Agents) -> None:
        for agent in ended.tolist():
            self._stats += self._info_stats.end_episode(agent)

    def _roll_over(self, last: Steps, ended: Agents, first: View) -> Steps:
        """Move the ended agents' rows to the front, and put their next first rows in the gaps."""
        steps = select(last, ended, self._everyone)
        opened = len(ended) + ended
        observations, mask = first
        for column, values in zip(steps.observations, observations, strict=True):
            column[opened] = values
        steps.reward[opened] = 0
        steps.terminated[opened] = False
        if steps.action_mask is None and mask is not None:
            steps.action_mask = np.ones((len(steps), mask.shape[1]), np.bool_)
        if steps.action_mask is not None:
            steps.action_mask[opened] = True if mask is None else mask
        return steps


def select(steps: Steps, ended: Agents, waiting: Agents) -> Steps:
    """Copy the ended rows, then the waiting ones, from a `Steps` with a row for each agent."""
    rows = np.concatenate((ended, waiting))
    return Steps(
        len(ended),
        rows,
        tuple(column[rows] for column in steps.observations),
        steps.reward[rows],
        steps.terminated[rows],
        None if steps.action_mask is None else steps.action_mask[rows],
    )
