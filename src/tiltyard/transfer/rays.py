"""The ways in which a vector's rays may have changed, as far as its values can tell.

Sizes alone leave several open, so `trial.py` plays them against each other.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.mapping import SensorMapping
from tiltyard.errors import ConfigError
from tiltyard.transfer.layouts import Places, appended, nested

Doubles = NDArray[np.float64]

_WIDEST_RAY, _FEWEST_RAYS = 8, 3
_MOST_OTHERS = 40  # values before a Python game's rays, and after them
_MOST_SPANS = 8
_CORRELATED = 0.7  # a likeness that one range alone cannot give
_UNLIKE = -0.5  # the least likeness, which is also that of a value to none


class Layout(NamedTuple):
    places: Places  # within one frame, until `Mapping.layouts` has spread them over a stack
    description: str | None = None  # None if values were only added or removed at the end


class _Span(NamedTuple):
    """Where a vector has its rays now."""

    start: int
    rays: int
    width: int
    is_by_ray: bool  # or else one value of every ray, then another


def _from_middle(rays: int) -> Doubles:
    return np.arange(rays, dtype=np.float64) - (rays - 1) / 2


def _alternating(rays: int) -> Doubles:
    return np.asarray((np.arange(rays) + 1) // 2 * (-1.0) ** np.arange(rays))


# Each ray's direction, from their number.
_Directions = dict[str, Callable[[int], Doubles]]
_ALTERNATING: _Directions = {
    "alternating from the middle, over the same angle": lambda n: _alternating(n) / max(n - 1, 1),
    "alternating from the middle, as far apart": _alternating,
}
_IN_ORDER: _Directions = {
    "from side to side, over the same angle": lambda n: _from_middle(n) / max(n - 1, 1),
    "from side to side, as far apart": _from_middle,
}
_IN_SECTORS: _Directions = {
    "in a circle": lambda n: np.arange(n) / n,
    "in the middles of equal sectors": lambda n: _from_middle(n) / n,
}


def possible_layouts(
    before: int, rows: NDArray[Any], name: str, given: SensorMapping
) -> list[Layout]:
    """For a frame that had `before` values and now holds `rows`. The likeliest is first."""
    plain = [] if given.former_rays else [Layout(appended(before, rows.shape[1]))]
    is_one_hot = np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()
    if plain and (is_one_hot or not rows.size):
        return plain
    unity = list(_unity_layouts(before, rows, name, given))
    # Mere flags can look like Unity's rays by chance, which distances cannot.
    if unity and ("ray" in name.lower() or not np.isin(rows, (0, 1)).all()):
        layouts = unity + plain
    else:
        layouts = plain + unity + list(_other_layouts(before, rows, given))
    if not layouts:
        raise ConfigError(
            f"The sensor {name!r} had {before} values and now has {rows.shape[1]}, which does not "
            f"fit former_rays: {given.former_rays}. Correct that, or leave it out."
        )
    distinct: dict[bytes, Layout] = {}
    for layout in layouts:
        distinct.setdefault(layout.places.tobytes(), layout)
    return list(distinct.values())


def unity_widths(rows: NDArray[Any], name: str) -> Iterator[int]:
    """A ray is a flag for each tag, a flag for a miss, and a distance, which is 1 after a miss.

    A 2D ray that starts inside a collider has a distance of 0.
    """
    size, is_named = rows.shape[1], "ray" in name.lower()
    for width in range(2 if is_named else 3, size + is_named):
        if size % width or size // width % 2 == 0:
            continue
        rays = rows.reshape(-1, width)
        flags, distance = rays[:, :-1], rays[:, -1]
        are_flags = np.isin(flags, (0, 1)).all() and flags.sum(axis=1).max() <= 1
        is_distance = ((distance >= 0) & (distance <= 1)).all()
        if are_flags and is_distance and (distance[flags[:, -1] == 1] == 1).all():
            yield width


def _unity_layouts(
    before: int, rows: NDArray[Any], name: str, given: SensorMapping
) -> Iterator[Layout]:
    """The number of rays may have changed, or that of the tags, or both."""
    orders = (_ALTERNATING if given.alternating_rays else {}) | _IN_ORDER
    counts = [n for n in range(1, before // 2 + 1, 2) if before % n == 0]
    for width in unity_widths(rows, name):
        rays = rows.shape[1] // width
        counts.sort(key=lambda n: (before // n != width, n != rays, abs(before // n - width)))
        for count, (order, directions) in product(counts, orders.items()):
            if given.former_rays in (None, count):
                tags = before // count - 2
                within = np.append(appended(tags, width - 2), [width - 2, width - 1])
                yield Layout(
                    nested(_nearest(directions, count, rays), within, width),
                    f"had {count} rays of {tags + 2} values, and now has {rays} of {width}"
                    + ("" if count == rays else f", {order}"),
                )


def _other_layouts(before: int, rows: NDArray[Any], given: SensorMapping) -> Iterator[Layout]:
    """A game's own rays, among other values that have not changed."""
    now = rows.shape[1]
    for start, rays, width, is_by_ray in _likeliest_spans(before, rows, given.former_rays):
        count, stop = rays - (now - before) // width, start + rays * width
        orders = _IN_ORDER | _IN_SECTORS
        if count % 2 and rays % 2 and given.alternating_rays:
            orders |= _ALTERNATING
        for order, directions in orders.items():
            nearest, values = _nearest(directions, count, rays), np.arange(width)
            within = nested(nearest, values, width) if is_by_ray else nested(values, nearest, rays)
            yield Layout(
                np.concatenate([np.arange(start), start + within, np.arange(stop, now)]),
                f"had {count} rays, and now has {rays} in values {start}-{stop - 1}, {order}",
            )


def _likeliest_spans(before: int, rows: NDArray[Any], former_rays: int | None) -> list[_Span]:
    """Those in which each ray is most like the next, and least like the values around the span."""
    now, is_signed, scores = rows.shape[1], rows.min(axis=0) < 0, {}
    likeness = {step: _likeness(rows, step) for step in range(1, min(_WIDEST_RAY + 1, now))}
    for width, start, after in product(likeness, *[range(min(_MOST_OTHERS + 1, now))] * 2):
        (rays, spare), (added, odd) = (
            divmod(now - start - after, width),
            divmod(now - before, width),
        )
        if spare or odd or min(rays, rays - added) < _FEWEST_RAYS:
            continue
        stop = now - after
        by_ray = likeness[width][start + width : stop]
        by_value = likeness[1][start:stop].reshape(width, rays)[:, 1:]
        for step, links in {1: by_value, width: by_ray}.items():
            # Signed values, such as speeds, are often alike too, but seldom rise together.
            signs = is_signed[start:stop].reshape(-1, step)
            least = _CORRELATED if signs.any(axis=0).all() else 0
            if former_rays == rays - added or (not former_rays and links.mean() > least):
                ends = np.arange(start, stop + 1, rays * step)[:, None] + np.arange(step)
                span = _Span(start, rays, width, is_by_ray=step == width)
                scores[span] = (links.mean() + links.min()) / 2 - likeness[step][ends].mean()
    return sorted(scores, key=lambda span: -scores[span])[:_MOST_SPANS]


def _likeness(rows: NDArray[Any], step: int) -> Doubles:
    """Of each value to the one `step` earlier: above 0 if they rise together or have one range.

    It goes on for `step` places beyond the last value.
    """
    values = rows.astype(np.float64)
    centred, ranked, std = values - values.mean(axis=0), np.sort(values, axis=0), values.std(axis=0)
    near, far = np.s_[..., :-step], np.s_[..., step:]
    correlation = (centred[near] * centred[far]).mean(axis=0) / (std[near] * std[far] + 1e-12)
    distance = np.abs(ranked[near] - ranked[far]).mean(axis=0) / (std[near] + std[far] + 1e-12)
    likeness = correlation.clip(min=0) + 0.5 - distance.clip(max=1)
    return np.pad(likeness, step, constant_values=_UNLIKE)


def _nearest(directions: Callable[[int], Doubles], old: int, new: int) -> Places:
    return np.asarray(np.abs(directions(old)[:, None] - directions(new)).argmin(axis=1), np.int64)
