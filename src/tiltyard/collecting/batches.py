"""Many ticks of play as a few long arrays, which are cheap to send and to merge."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import PLAYER_SHIFT, Stat, Steps, Tick, Who, merge, merge_ticks


class Record(NamedTuple):
    """`Steps`, with further columns that have a value for each of its rows."""

    steps: Steps
    columns: Sequence[NDArray[Any]]

    def take(self, rows: NDArray[np.int64]) -> "Record":
        return Record(self.steps.take(rows), [each[rows] for each in self.columns])


class Played(NamedTuple):
    """What became of one behavior's agents in a tick."""

    decided: Record | None = None  # those that the learner played
    matches: Record | None = None  # under self-play, those of every team
    departed: Sequence[Who] = ()  # before any of those rows


@dataclass(slots=True)
class PlayedTick(Tick):
    """A tick that has been answered. Its `steps` are those of behaviors with no policy as yet."""

    played: Mapping[str, Played] = field(default_factory=dict)


class TickBatch(NamedTuple):
    """A collector's answer to one order. The last column of its rows is their tick."""

    rows: dict[tuple[str, str], Record]  # by behavior, and by field of `Played`
    departed: list[tuple[int, str, Who]]  # with the tick and the behavior
    stats: list[Stat]
    unplayed: dict[str, Steps]


class BatchWriter:
    """Players report at their own pace, so each has its own count of ticks.

    Then the learner takes one tick from all of them at a time, and not as many small ones.
    """

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], list[Record]] = defaultdict(list)
        self._batch = TickBatch({}, [], [], {})
        self._next: dict[int, int] = {}  # by player
        self._barrier = 0  # no later row may go before this tick

    def add(self, tick: Tick, played: Mapping[str, Played]) -> None:
        if any(each.departed for each in played.values()):
            self._barrier = max([self._barrier, *self._next.values()])
        players = {p for x in tick.steps.values() for p in (x.agent_id >> PLAYER_SHIFT).tolist()}
        time = max([self._barrier, *(self._next.get(each, 0) for each in players)])
        self._next |= dict.fromkeys(players, time + 1)
        for name, each in played.items():
            self._batch.departed.extend((self._barrier, name, who) for who in each.departed)
            for kind, rows in (("decided", each.decided), ("matches", each.matches)):
                if rows:
                    columns = [*rows.columns, np.full(len(rows.steps), time)]
                    self._rows[name, kind].append(Record(rows.steps, columns))
        self._batch.stats.extend(tick.stats)
        self._batch.unplayed.update((k, v) for k, v in tick.steps.items() if k not in played)

    def finish(self) -> TickBatch:
        return self._batch._replace(rows={key: joined(x) for key, x in self._rows.items()})


def joined(parts: Sequence[Record]) -> Record:
    """In the order of `merge`: all ended rows, and then all waiting ones."""
    if len(parts) == 1:
        return parts[0]
    is_waiting = np.concatenate([np.arange(len(x.steps)) >= x.steps.ended for x in parts])
    order = np.argsort(is_waiting, kind="stable")
    columns = zip(*(each.columns for each in parts), strict=True)
    return Record(merge([x.steps for x in parts]), [np.concatenate(x)[order] for x in columns])


def ticks_of(batches: Sequence[TickBatch]) -> Iterator[PlayedTick]:
    """The first tick of every batch as one, then the second, and so on. There is at least one."""
    timeline: dict[int, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for key in sorted({key for each in batches for key in each.rows}):
        rows = joined([each.rows[key] for each in batches if key in each.rows])
        order = np.argsort(rows.columns[-1], kind="stable")
        times, starts = np.unique(rows.columns[-1][order], return_index=True)
        whole = Record(rows.steps, rows.columns[:-1])
        for time, part in zip(times.tolist(), np.split(order, starts[1:]), strict=True):
            timeline[time][key[0]][key[1]] = whole.take(part)
    for time, name, who in (each for batch in batches for each in batch.departed):
        timeline[time][name].setdefault("departed", []).append(who)

    unplayed = merge_ticks([Tick(each.unplayed) for each in batches]).steps
    stats = [stat for each in batches for stat in each.stats]
    for time in sorted(timeline) or [0]:
        played = {name: Played(**fields) for name, fields in timeline[time].items()}
        yield PlayedTick(unplayed, stats, played=played)
        unplayed, stats = {}, []
