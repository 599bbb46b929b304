"""Choosing among a sensor's possible layouts by how well the old policy plays with each."""

import math
import time
from collections.abc import Mapping as Dictionary
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

import numpy as np

from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import PLAYER_SHIFT, Actions, Steps
from tiltyard.specs import ActionSpec
from tiltyard.transfer.layouts import Places
from tiltyard.transfer.teacher import Teacher
from tiltyard.transfer.teacher_steps import drawn, waiting

_MOST_STEPS, _MOST_SECONDS = 100_000, 120
_MOST_EPISODES = 256  # of each layout
_LONGEST_EPISODE = 500  # steps, after which the rest counts as another
_STEPS_BETWEEN_CUTS = 200
_FEW_EPISODES = 16  # of all layouts together, below which their variance is unknown
_CLEAR_LEAD, _SOME_LEAD = 3.5, 1.5  # standard errors
_PRECISE = 0.01  # a standard error, as a share of the score, that more play need not lower


@dataclass(eq=False)
class _Episode:
    layouts: dict[int, int]  # by old sensor
    memory: Floats
    reward: float = 0.0
    length: int = 0
    is_over: bool = False


class Race:
    """Successive halving of one sensor's layouts. They are numbered from the likeliest."""

    def __init__(self, layouts: int) -> None:
        self.episodes: list[list[_Episode]] = [[] for _ in range(layouts)]
        self.left = list(range(layouts))

    def next_layout(self, random: np.random.Generator) -> int:
        """Ties are drawn, so that no layout keeps the same agent, opponent or partner."""
        return min(self.left, key=lambda each: len(self.episodes[each]) + random.random())

    def scores(self, layout: int) -> list[float]:
        """Short episodes end first, so none counts before all that began earlier."""
        return [each.reward for each in takewhile(lambda x: x.is_over, self.episodes[layout])]

    def cut(self, spent: float) -> None:
        """`spent` is the share of the trial's budget that is gone."""
        scores = {each: self.scores(each) for each in self.left}
        fewest = min(map(len, scores.values()))
        spent = max(spent, fewest / _MOST_EPISODES)
        if fewest < 2 and spent < 1:
            return
        if not (scores := {each: x for each, x in scores.items() if len(x) > 1}):
            self.left = self.left[:1]
            return
        means = {each: fmean(x) for each, x in scores.items()}
        variances = {each: float(np.var(x, ddof=1)) for each, x in scores.items()}
        best = max(means, key=lambda each: means[each])
        # Of the difference between two means.
        error = math.sqrt(2 * max(fmean(variances.values()), variances[best]) / max(fewest, 2))
        ranked = sorted(means, key=lambda each: _handicap(each) * error - means[each])
        if fewest * len(means) >= _FEW_EPISODES:
            # One that trails a likelier layout would need too much to win, so it goes sooner.
            leads = {
                x: _SOME_LEAD if x > best and fewest >= _FEW_EPISODES / 2 else _CLEAR_LEAD
                for x in ranked
            }
            ranked = [each for each in ranked if means[best] - means[each] <= leads[each] * error]
            if error < _PRECISE * abs(means[best]):
                spent = 1
        self.left = ranked[: math.ceil(len(self.episodes) ** (1 - spent))]


def _handicap(layout: int) -> float:
    """In standard errors. Among many layouts, some unlikely one is sure to lead by luck."""
    return 2 + math.log2(layout) / 2 if layout else 0.0


class Trial:
    """Each episode is played with one of the `layouts` of each old sensor."""

    def __init__(
        self,
        teacher: Teacher,
        layouts: Dictionary[int, Sequence[Places]],
        actions: ActionSpec,
        random: np.random.Generator,
    ) -> None:
        self._teacher, self._actions, self._random = teacher, actions, random
        self._places = {sensor: np.array(each) for sensor, each in layouts.items()}
        self.races = {sensor: Race(len(each)) for sensor, each in layouts.items()}
        self._playing: dict[int, _Episode] = {}  # by agent
        self._steps = self._next_cut = 0
        self._began = time.monotonic()

    @property
    def is_over(self) -> bool:
        return all(len(race.left) == 1 for race in self.races.values())

    def answer(self, steps: Steps) -> Actions | None:
        agents = steps.agent_id.tolist()
        for row, (agent, reward) in enumerate(
            zip(agents, steps.total_reward.tolist(), strict=True)
        ):
            if episode := self._playing.get(agent):
                episode.reward += reward if math.isfinite(reward) else 0
                episode.length += 1
                if row < steps.ended or episode.length == _LONGEST_EPISODE:
                    self._playing.pop(agent).is_over = True
        self._steps += len(steps) - steps.ended
        self._cut_if_due()
        if not (episodes := [self._episode_of(agent) for agent in agents[steps.ended :]]):
            return None
        places = {i: x[[each.layouts[i] for each in episodes]] for i, x in self._places.items()}
        seen, mask = waiting(steps, self._actions)
        memory = np.array([each.memory for each in episodes])
        advice, memory = self._teacher.advise(seen, mask, memory, places)
        for episode, row in zip(episodes, memory, strict=True):
            episode.memory = row
        return drawn(advice, mask, self._actions, self._random)

    def forget(self, player: int | None) -> None:
        """One player's agents, or all, have vanished."""
        for agent in [each for each in self._playing if player in (None, each >> PLAYER_SHIFT)]:
            episode = self._playing.pop(agent)
            for sensor, layout in episode.layouts.items():
                self.races[sensor].episodes[layout].remove(episode)

    def _episode_of(self, agent: int) -> _Episode:
        if agent not in self._playing:
            layouts = {i: race.next_layout(self._random) for i, race in self.races.items()}
            episode = _Episode(layouts, np.zeros(self._teacher.memory_size, np.float32))
            for sensor, layout in layouts.items():
                self.races[sensor].episodes[layout].append(episode)
            self._playing[agent] = episode
        return self._playing[agent]

    def _cut_if_due(self) -> None:
        if self._steps < self._next_cut:
            return
        self._next_cut = self._steps + _STEPS_BETWEEN_CUTS
        most_steps = max(_MOST_STEPS, 2 * _LONGEST_EPISODE * len(self._playing))
        spent = max(self._steps / most_steps, (time.monotonic() - self._began) / _MOST_SECONDS)
        for race in self.races.values():
            race.cut(spent)
