"""Who won a game, in self-play and in matches. docs/evaluation.md gives the rule in words.

Games report only rewards. Some pay for the result as they end, and all that they pay before is
shaping. Others pay points, and their last reward is one more of those.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Agent = tuple[str, int]  # its behavior and its id

_RECENT_ENDINGS, _FEWEST_ENDINGS = 40, 10  # of sides
_SIDES_TO_BE_SURE = 40  # that ended ahead or behind, with no result paid to any


@dataclass(eq=False)
class Side:
    """One side of one game: a group's episode, or that of an agent with no group."""

    team: int
    own: dict[Agent, float] = field(default_factory=dict)  # each member's rewards
    shared: dict[Agent, float] = field(default_factory=dict)  # its group's, while it played
    lasts: dict[Agent, float] = field(default_factory=dict)  # of those that saw the end
    terminated: bool = False  # or else it ran out of time
    # Over its opponents. `Referee.compare` sets them.
    last_lead: float = 0.0
    total_lead: float = 0.0

    @property
    def last(self) -> float:
        return _mean(self.lasts.values()) if self.lasts else 0.0

    @property
    def total(self) -> float:
        """A member that left early has missed some of its group's rewards."""
        return _mean(self.own.values()) + _mean([self.shared[x] for x in self.lasts or self.shared])

    def pay(self, agent: Agent, own: float, shared: float) -> None:
        self.own[agent] = self.own.get(agent, 0.0) + own
        self.shared[agent] = self.shared.get(agent, 0.0) + shared

    def end(self, agent: Agent, last_reward: float, *, terminated: bool) -> None:
        """For each member that is there at the end."""
        self.lasts[agent] = last_reward
        self.terminated |= terminated


class _Ending(NamedTuple):
    """Of a side that did not run out of time."""

    last: float
    against: float  # its opponents' last reward, or 0 if it ended alone
    is_opposed: bool  # one was paid and the other fined, or it ended alone with a reward
    is_zero_sum: bool  # over the whole game


class Referee:
    """Learns from a game's rewards whether it pays for the result or is won on points."""

    def __init__(self) -> None:
        self._largest_in_play = self._largest_last_lead = 0.0
        self._sizes_in_play: set[int] = set()
        self._endings: deque[_Ending] = deque(maxlen=_RECENT_ENDINGS)
        self._latest: dict[int, Side] = {}  # to end, by team
        self._ends_apart = False
        self._separated = 0  # sides whose total was not their opponents'

    @property
    def is_on_points(self) -> bool:
        return self._separated > 0 and not self._pays_result()

    @property
    def is_unsure(self) -> bool:
        """A game that pays for the result may just have begun with some draws."""
        return self._separated < _SIDES_TO_BE_SURE and self.is_on_points

    def see_play(self, rewards: NDArray[np.float32]) -> None:
        """Rewards that ended no episode."""
        if len(paid := rewards[rewards != 0]):
            self._largest_in_play = max(self._largest_in_play, float(np.abs(paid).max()))
            self._sizes_in_play.update(_sizes(paid).tolist())

    def compare(self, sides: Sequence[Side]) -> None:
        """Set the leads of all the sides that ended at one moment."""
        teams = _by_team(sides)
        self._ends_apart |= len(teams) == 1
        for team, own in teams.items():
            if rivals := [each for other, each in teams.items() if other != team]:
                self._compare_together(own, rivals)
            else:
                self._compare_alone(own, [x for x in self._latest.values() if x.team != team])
        for side in sides:
            self._latest[side.team] = side
            self._largest_last_lead = max(self._largest_last_lead, abs(side.last_lead))
            self._separated += side.total_lead != 0

    def outcomes(self, sides: Iterable[Side]) -> list[int | None]:
        """1, 0 or -1 for each, or None for a time-out that decides nothing."""
        if self.is_on_points:
            return [_sign(side.total_lead) for side in sides]
        return [
            # Where sides end at their own times, two that end together may never have met.
            _sign(side.last if self._ends_apart and side.last else side.last_lead)
            if side.terminated or self._is_decisive(side.last_lead)
            else None
            for side in sides
        ]

    def _pays_result(self) -> bool:
        """Whether the last rewards stand out from those in play, in any of three ways."""
        if self._is_decisive(self._largest_last_lead):
            return True
        endings = self._endings
        opposed = [each for each in endings if each.is_opposed]
        unusual = [x for x in opposed if self._is_unusual(x.last) or self._is_unusual(x.against)]
        if 2 * len(unusual) > len(opposed):
            return True
        # The winner gets exactly what the loser pays, although that is not so in play.
        return (
            2 * len(opposed) > len(endings) >= _FEWEST_ENDINGS
            and all(each.last == -each.against for each in endings)
            and not all(each.is_zero_sum for each in endings)
        )

    def _is_unusual(self, reward: float) -> bool:
        return reward != 0 and int(_sizes(np.float32(reward))) not in self._sizes_in_play

    def _is_decisive(self, lead: float) -> bool:
        """More than any one step in play could give one side and take from the other."""
        return _lead(abs(lead), 2 * self._largest_in_play) > 0

    def _compare_together(self, own: list[Side], rivals: list[list[Side]]) -> None:
        lasts, totals = [x.last for x in own], [x.total for x in own]
        lasts_against, totals_against = [], []
        for team in rivals:
            other_lasts, other_totals = [x.last for x in team], [x.total for x in team]
            # Where one side's gain is the other's loss, it does not matter who met whom.
            is_opposed = _cancel([*map(_sign, lasts)], [*map(_sign, other_lasts)])
            lasts_against.append(_met(lasts, other_lasts, is_opposed))
            totals_against.append(_met(totals, other_totals, _cancel(totals, other_totals)))
        met = (map(_mean, zip(*each, strict=True)) for each in (lasts_against, totals_against))
        for side, last, total, against, total_against in zip(own, lasts, totals, *met, strict=True):
            side.last_lead, side.total_lead = _lead(last, against), _lead(total, total_against)
            if side.terminated:
                is_zero_sum = not _lead(total, -total_against)
                self._endings.append(_Ending(last, against, last * against < 0, is_zero_sum))

    def _compare_alone(self, own: list[Side], latest: list[Side]) -> None:
        """Their opponents play on, or have ended before. Those that ended last stand for them."""
        for side in own:
            side.last_lead = side.last
            side.total_lead = _lead(side.total, _mean([x.total for x in latest or [side]]))
            if side.terminated:
                self._endings.append(_Ending(side.last, 0.0, side.last != 0, is_zero_sum=False))


def _by_team(sides: Iterable[Side]) -> dict[int, list[Side]]:
    """In the order of their ids, which games give out arena by arena."""
    teams = defaultdict(list)
    for side in sorted(sides, key=lambda x: (x.terminated, min(agent for _, agent in x.own))):
        teams[side.team].append(side)
    return teams


def _met(own: list[float], others: list[float], is_opposed: bool) -> list[float]:
    """What each side's opponents got. Nothing says who met whom, so it goes by their order."""
    if is_opposed:  # the best paid met the worst
        order = sorted(range(len(own)), key=own.__getitem__, reverse=True)
        met = dict(zip(order, _spread(sorted(others), len(own)), strict=True))
        return [met[index] for index in range(len(own))]
    return _spread(others, len(own))


def _cancel(own: Sequence[float], others: Sequence[float]) -> bool:
    pairs = zip(sorted(own, reverse=True), _spread(sorted(others), len(own)), strict=True)
    return not any(_lead(one, -other) for one, other in pairs)


def _spread(values: Sequence[float], count: int) -> list[float]:
    """The mean of each of `count` equal stretches, for teams that differ in size."""
    if len(values) == count:
        return list(values)
    starts = [index * len(values) // count for index in range(count + 1)]
    return [_mean(values[starts[i] : max(starts[i + 1], starts[i] + 1)]) for i in range(count)]


def _sizes(rewards: Any) -> Any:
    """A code for each one's sign and nearest power of two."""
    return 2 * np.frexp(rewards * 0.5**0.5)[1] + (rewards > 0)


def _mean(values: Collection[float]) -> float:
    """Several times quicker than `statistics.fmean`, which shows in a game of short episodes."""
    return sum(values) / len(values)


def _lead(own: float, other: float) -> float:
    """The difference, unless it is only float32's rounding."""
    return 0.0 if math.isclose(own, other, rel_tol=1e-6, abs_tol=1e-6) else own - other


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)
