"""Counting like sightings as one bug."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tiltyard.playtesting.cases import Case, NotFinite, Reported
from tiltyard.playtesting.checks import Sighting
from tiltyard.playtesting.episodes import Episode, Trial
from tiltyard.playtesting.observed import Array

_KINDS = ("game_error", "not_finite", "out_of_bounds", "stuck", "reward_exploit")
_TURNS = 4  # ticks, within which all agents have observed a change


class _Key(NamedTuple):
    kind: str
    behavior: str  # empty for the game as a whole
    key: str
    area: tuple[int, ...]  # on the map, for sightings that are alike only if they are near

    def adjoins(self, other: "_Key") -> bool:
        is_alike = self.area and other.area and self[:-1] == other[:-1]
        return bool(is_alike and abs(np.subtract(self.area, other.area)).max() <= 1)


@dataclass
class Bug:
    """The sighting that speaks for all of its like."""

    sighting: Sighting
    case: Case
    where: Sequence[float] | None  # the last sound row of the episode's table
    count: int = 1

    @property
    def is_certain(self) -> bool:
        """Whether it is a bug whatever proves to be usual."""
        return isinstance(self.case.symptom, Reported | NotFinite)


class Bugs:
    def __init__(self) -> None:
        self._by_key: dict[_Key, Bug] = {}
        self._same_as: dict[_Key, _Key] = {}
        self._last: tuple[Trial, int, _Key] | None = None  # that an agent saw, with its tick

    def add(
        self,
        sighting: Sighting,
        behavior: str,
        trial: Trial,
        episode: Episode | None,
        where: Array | None,
        area: tuple[int, ...] = (),
    ) -> None:
        ticks, key = len(trial.actions), _Key(sighting.kind, "", sighting.key, area)
        if episode and sighting.step is not None:
            ticks, key = episode.route.ticks[sighting.step], key._replace(behavior=behavior)
            if episode.route.others and self._is_repeat(trial, ticks, key):
                return
        case = Case(
            *(sighting.kind, behavior, sighting.message, sighting.details, sighting.symptom),
            agent=episode.agent if episode else None,
            since=episode.route.ticks[0] if episode else 0,
            seed=trial.seed,
            actions=trial.actions[:ticks],
        )
        bug = Bug(sighting, case, None if where is None else where.tolist())
        key = self._same_as.get(key, key)
        self._by_key[key] = _merged([self._by_key[key], bug]) if key in self._by_key else bug

    def found(self) -> list[Bug]:
        """Those that still hold, the gravest kinds first. Neighbouring areas are joined."""
        groups: list[list[_Key]] = []
        for key in (key for key, bug in self._by_key.items() if bug.sighting.still_holds()):
            near = [group for group in groups if any(map(key.adjoins, group))]
            groups = [group for group in groups if group not in near]
            groups.append([key, *(each for group in near for each in group)])
        bugs = [_merged([self._by_key[key] for key in group]) for group in groups]
        bugs = [each for each in bugs if each.count >= each.sighting.fewest]
        return sorted(bugs, key=lambda each: (_KINDS.index(each.case.kind), -each.count))

    def _is_repeat(self, trial: Trial, ticks: int, key: _Key) -> bool:
        """Agents that share a game each observe one bug, and each in values of its own."""
        if self._last:
            last_trial, last_ticks, last = self._last
            if last_trial is trial and abs(last_ticks - ticks) <= _TURNS and last.kind == key.kind:
                if key not in self._by_key:
                    self._same_as.setdefault(key, last)
                return True
        self._last = trial, ticks, self._same_as.get(key, key)
        return False


def _merged(bugs: Sequence[Bug]) -> Bug:
    best = max(bugs, key=lambda each: (each.sighting.strength, -len(each.case.actions)))
    return replace(best, count=sum(each.count for each in bugs))
