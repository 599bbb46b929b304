"""Where each of a sensor's old values lies in the new one, given how Unity lays them out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.mapping import SensorMapping, expanded
from tiltyard.errors import ConfigError
from tiltyard.specs import SensorSpec

# For each old index, the new index that stands for it, or GONE. Several may share one.
Places = NDArray[np.int64]
GONE = -1
_GREEN = 1  # the colour that is nearest to gray


def appended(old: int, new: int) -> Places:
    """Whatever was added or removed was at the end."""
    return np.where(np.arange(old) < new, np.arange(old), GONE)


def from_entries(entries: Sequence[int | str], old: int, new: int, what: str) -> Places:
    """From the user's list of former indices, one for each new place. Any beyond it are new."""
    former, places = expanded(entries), np.full(old, GONE)
    if len(former) > new:
        raise ConfigError(f"init_mapping lists {len(former)} {what}, but the game has {new}.")
    for place, index in enumerate(former):
        if index is None:
            continue
        if index >= old or places[index] != GONE:
            fault = (
                f"there were only {old}, counted from 0" if index >= old else "it is listed twice"
            )
            raise ConfigError(f"init_mapping cannot use index {index} of the {what}: {fault}.")
        places[index] = place
    return places


def size_of(sensor: SensorSpec) -> int:
    """The values of a vector, the features of an entity, or the channels of an image."""
    return sensor.shape[sensor.kind == "entities"]


def frames_of(sensor: SensorSpec) -> int:
    return 1 if sensor.kind == "entities" else sensor.stack


def value_places(
    old: SensorSpec, new: SensorSpec, given: SensorMapping, rows: NDArray[Any]
) -> tuple[Places, bool]:
    """Also whether it had to assume that values were appended. `rows` are the new sensor's."""
    before, now = (size_of(each) // frames_of(each) for each in (old, new))
    is_assumed = False
    if given.values is not None:
        within = from_entries(given.values, before, now, f"values of {new.name!r}")
    elif new.kind == "image" and {before, now} == {1, 3}:
        within = np.full(before, _GREEN if now == 3 else 0)
    elif (
        new.kind == "vector"
        and (rays := _ray_places(before, rows[:, -now:], new, given)) is not None
    ):
        within = rays
    else:
        within, is_assumed = appended(before, now), before != now
    # The newest frame is last. Those beyond a shallower stack get the oldest that is left.
    frames = (np.arange(frames_of(old)) + frames_of(new) - frames_of(old)).clip(min=0)
    return _nested(frames, within, now), is_assumed


def values_per_ray(rows: NDArray[Any], name: str) -> int | None:
    """A ray is a flag for each tag, a flag for a miss, and a distance, which is 1 after a miss."""
    size = rows.shape[1]
    for width in range(2 if "ray" in name.lower() else 3, size + 1):
        if size % width or size // width % 2 == 0 or (width == size and "ray" not in name.lower()):
            continue
        rays = rows.reshape(-1, width)
        flags, distance = rays[:, :-1], rays[:, -1]
        are_flags = np.isin(flags, (0, 1)).all() and flags.sum(axis=1).max() <= 1
        is_distance = ((distance >= 0) & (distance <= 1)).all() and np.mean(distance > 0) > 0.75
        if are_flags and is_distance and (distance[flags[:, -1] == 1] == 1).all():
            return width
    return None


def _ray_places(
    before: int, rows: NDArray[Any], sensor: SensorSpec, given: SensorMapping
) -> Places | None:
    """Each old ray gets the nearest new one, within the same Max Ray Degrees."""
    now = rows.shape[1]
    if (before == now and not given.former_rays) or not (
        width := values_per_ray(rows, sensor.name)
    ):
        return None
    # Either the tags are as they were, or the rays are.
    counts = {given.former_rays} if given.former_rays else {before / width, now // width}
    fitting = sorted(int(n) for n in counts if n % 2 == 1 and before % n == 0 and before >= 2 * n)
    if len(fitting) != 1:
        raise ConfigError(
            f"The ray sensor {sensor.name!r} had {before} values and now has {now // width} rays "
            f"of {width}. Say how many rays it had, in the behavior's settings: init_mapping: "
            f"{{sensors: {{{sensor.name}: {{former_rays: {fitting[0] if fitting else 'N'}}}}}}}"
        )
    old, new = (_angles(n, given.alternating_rays) for n in (fitting[0], now // width))
    tags = appended(before // fitting[0] - 2, width - 2)
    within = np.append(tags, [width - 2, width - 1])
    return _nested(np.abs(old[:, None] - new).argmin(axis=1), within, width)


def _angles(rays: int, alternating: bool) -> NDArray[np.float64]:
    """As shares of Max Ray Degrees. Alternating rays start in the middle and fan out."""
    order = np.arange(rays)
    steps = (order + 1) // 2 * (-1.0) ** order if alternating else order - rays // 2
    return np.asarray(steps / max(rays // 2, 1), np.float64)


def _nested(blocks: Places, within: Places, width: int) -> Places:
    return np.where(within == GONE, GONE, blocks[:, None] * width + within).ravel()
