"""All that a play-test keeps for one behavior."""

from collections.abc import Sequence
from random import Random

import numpy as np

from tiltyard.acting.policy import AnyPolicy
from tiltyard.diagnosis.evidence import Evidence
from tiltyard.envs.environment import Steps
from tiltyard.playback.playing import OnePolicy
from tiltyard.playtesting.archive import Archive
from tiltyard.playtesting.bugs import Bugs
from tiltyard.playtesting.checks import Checks
from tiltyard.playtesting.episodes import Episode, Target
from tiltyard.playtesting.games.game import Action
from tiltyard.playtesting.observed import Array, Observed
from tiltyard.playtesting.places import Places, column_names, find_columns, likely_position
from tiltyard.playtesting.plans import Planner
from tiltyard.playtesting.precedent import precedent
from tiltyard.specs import ActionSpec

# How much is played before the values' ranges are fixed: either will do.
_FIRST_EPISODES, _FIRST_STEPS = 50, 5000
_AREAS = 8  # across the map


class Tester:
    def __init__(
        self,
        name: str,
        actions: ActionSpec,
        observed: Observed,
        policy: AnyPolicy,
        evidence: Sequence[Evidence],
        axes: Sequence[str],
        random: Random,
    ) -> None:
        self.name, self.observed = name, observed
        self.runner = OnePolicy(policy)
        self._remembers = policy.memory_size > 0
        self.checks = Checks(observed, actions, precedent(name, observed, evidence))
        self.planner = Planner(actions, self.checks.usual, self.checks.control, random)
        self.axes = find_columns(column_names(observed), axes) if axes else None
        self._random = np.random.default_rng(random.getrandbits(32))
        self._first: list[tuple[Episode, Array]] = []
        self._archive: Archive | None = None
        self._places: Places | None = None

    def act(self, steps: Steps, episodes: Sequence[Episode]) -> list[Action]:
        """For the waiting rows, which are those episodes'."""
        wishes = [next(each.plan) for each in episodes]
        own: Sequence[Action] = [[]] * len(episodes)
        is_needed = self._remembers or any(wish is None or None in wish for wish in wishes)
        if is_needed and (answer := self.runner.answer(steps)):
            parts = zip(answer.continuous.tolist(), answer.discrete.tolist(), strict=True)
            own = [continuous + discrete for continuous, discrete in parts]
        actions = []
        for episode, wish, chosen in zip(episodes, wishes, own, strict=True):
            filled = [chosen[i] if x is None else x for i, x in enumerate(wish)] if wish else chosen
            action = self.planner.allowed(filled, episode.mask)
            episode.route.wishes.append(wish)
            episode.route.actions.append(action)
            actions.append(action)
        return actions

    def target(self) -> Target | None:
        return self.checks.retry() or (self._archive.choose() if self._archive else None)

    def finish(self, episode: Episode, bugs: Bugs, cost: float = 0.0) -> None:
        """Check an episode, and remember where it went. `cost` is as for `Archive.add`."""
        if cost or episode.ending == "terminated":
            self.planner.avoid_last_action(episode)
        table = episode.table()
        sighting, sound = self.checks.inspect(episode, table)
        if sound:
            self._first.append((episode, table[:sound]))
        is_enough = len(self._first) >= _FIRST_EPISODES
        if self._archive or is_enough or sum(len(x) for _, x in self._first) >= _FIRST_STEPS:
            self._file(cost)
        if sighting is None:
            return
        where, area = table[sound - 1] if sound else None, ()
        if sighting.kind == "stuck" and (places := self.places()):
            area = tuple((table[-1, places.axes] * _AREAS // places.width).tolist())
        bugs.add(sighting, self.name, episode.trial, episode, where, area)

    def places(self) -> Places | None:
        if self._first:
            self._file()
        return self._places

    def _file(self, cost: float = 0.0) -> None:
        control = self.checks.control
        if self._archive is None or self._places is None:
            tables = [table for _, table in self._first]
            low, width = _ranges(tables)
            axes = self.axes or likely_position(tables, control.is_state)
            self._archive = Archive(low, width, axes, self._random)
            self._places = Places(column_names(self.observed), axes, low, width)
        for episode, table in self._first:
            self._places.add(table, by_trained_agent=episode.role == "trained")
            if len(open_rows := table[: len(episode.route.actions)]):
                self._archive.add(episode.route, open_rows, control, cost)
        self._first.clear()


def _ranges(tables: Sequence[Array]) -> tuple[Array, Array]:
    """Each column's low and width, without the tenth of the episodes that go furthest."""
    lows, highs = np.array([(each.min(axis=0), each.max(axis=0)) for each in tables]).swapaxes(0, 1)
    low, high = (
        np.quantile(lows, 0.1, 0, method="lower"),
        np.quantile(highs, 0.9, 0, method="higher"),
    )
    width = np.where(high > low, high - low, highs.max(axis=0) - lows.min(axis=0))
    return low, np.where(width > 0, width, 1)
