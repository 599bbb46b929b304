"""The new normalisers' statistics, and what the old ones say about where values have moved."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.mapping import NEW
from tiltyard.networks.actor import Actor
from tiltyard.networks.normalizer import LIMIT
from tiltyard.transfer.layouts import GONE, Places, appended
from tiltyard.transfer.matching import Mapping

Doubles = NDArray[np.float64]
_LEAST_COUNT = 50_000  # so that the statistics, which the weights now rely on, move slowly
_CLEARLY_BETTER = 1.5  # by which another alignment must beat the assumed one, and by half


def fit_normalizers(
    new: Actor, old: Actor | None, mapping: Mapping, seen: Sequence[NDArray[Any]]
) -> None:
    """A value keeps its old statistics. Any other gets those of `seen`, with nothing clipped."""
    former = dict(old.normalizers.active) if old else {}
    for index, normalizer in new.normalizers.active:
        rows, count = normalizer.samples(seen[index]).astype(np.float64), _LEAST_COUNT
        if not len(rows):  # there was no entity, or only black frames
            rows, count = np.zeros((1, rows.shape[1])), 1
        mean = rows.mean(axis=0)
        std = np.maximum(rows.std(axis=0), np.abs(rows - mean).max(axis=0) / (LIMIT / 2))
        std = np.where(std > 1e-6 * np.abs(mean), std, np.maximum(np.abs(mean), 1))
        for before, found in mapping.sensors.items():
            if found.index == index and before in former:
                kept, count = found.places != GONE, max(former[before].count, count)
                mean[found.places[kept]] = former[before].mean.numpy()[kept]
                std[found.places[kept]] = former[before].std.numpy()[kept]
        normalizer.set(mean, std, count)


def doubts(old: Actor, mapping: Mapping, seen: Sequence[NDArray[Any]]) -> Iterator[str]:
    """A warning for each sensor whose values seem not to have been added or removed at its end."""
    for before, normalizer in old.normalizers.vectors:
        if not (found := mapping.sensors.get(before)) or not found.is_assumed:
            continue
        former, sensor = mapping.old.sensors[before], mapping.new.sensors[found.index]
        newest, size = former.shape[0] // former.stack, sensor.shape[0] // sensor.stack
        mean, std = (x.double().numpy()[-newest:] for x in (normalizer.mean, normalizer.std))
        costs = _differences(mean, std, seen[found.index][:, -size:].astype(np.float64))
        best = likeliest_places(costs)
        assumed, least = (
            costs[x != GONE, x[x != GONE]].sum() for x in (appended(*costs.shape), best)
        )
        if assumed - least > max(_CLEARLY_BETTER, least / 2):
            yield (
                f"The values of {sensor.name!r} were taken to have changed only at its end, but "
                "they do not look like those that were there. If they moved as their statistics "
                "suggest, start again with this in the behavior's settings:\n  init_mapping: "
                f"{{sensors: {{{sensor.name}: {{values: [{_entries(best, size)}]}}}}}}"
            )


def likeliest_places(costs: Doubles) -> Places:
    """The cheapest pairing of the shorter side with the longer, in order. `costs` is [old, new]."""
    if len(costs) > costs.shape[1]:
        places = np.full(len(costs), GONE)
        places[likeliest_places(costs.T)] = np.arange(costs.shape[1])
        return places
    totals = costs.copy()  # of the best pairing so far that ends with this pair
    for row in range(1, len(costs)):
        totals[row] += np.append(np.inf, np.minimum.accumulate(totals[row - 1])[:-1])
    places, end = np.zeros(len(costs), np.int64), costs.shape[1]
    for row in reversed(range(len(costs))):
        places[row] = end = int(totals[row, :end].argmin())
    return places


def _differences(mean: Doubles, std: Doubles, rows: Doubles) -> Doubles:
    """[old, new]. A value that varies less costs little, as a trained agent's often do."""
    floor = 1e-3 * (np.median(std) + 1e-9)
    old, new = std[:, None] + floor, rows.std(axis=0) + floor
    shift, growth = np.abs(rows.mean(axis=0) - mean[:, None]) / (old + new), np.log(new / old)
    return np.asarray(shift + np.maximum(growth, -0.3 * growth)).clip(max=3)


def _entries(places: Places, size: int) -> str:
    former = {place: index for index, place in enumerate(places.tolist())}
    entries: list[str] = []
    for shift, group in groupby(range(size), lambda x: former[x] - x if x in former else None):
        first, *rest = group
        if shift is None:
            entries += [NEW] * (1 + len(rest))
        else:
            entries.append("-".join(str(x + shift) for x in (first, *rest[-1:])))
    return ", ".join(entries)
