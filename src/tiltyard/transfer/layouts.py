"""Where each of a sensor's old values lies in the new one."""

from collections.abc import Sequence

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


def frame_size(sensor: SensorSpec) -> int:
    return size_of(sensor) // frames_of(sensor)


def value_places(old: SensorSpec, new: SensorSpec, given: SensorMapping) -> tuple[Places, bool]:
    """Also whether it had to assume that values were appended."""
    before, now = frame_size(old), frame_size(new)
    is_assumed = False
    if given.values is not None:
        within = from_entries(given.values, before, now, f"values of {new.name!r}")
    elif new.kind == "image" and {before, now} == {1, 3}:
        within = np.full(before, _GREEN if now == 3 else 0)
    else:
        within, is_assumed = appended(before, now), before != now
    return in_every_frame(within, old, new), is_assumed


def in_every_frame(within: Places, old: SensorSpec, new: SensorSpec) -> Places:
    """The newest frame is last. Those beyond a shallower stack get the oldest that is left."""
    frames = (np.arange(frames_of(old)) + frames_of(new) - frames_of(old)).clip(min=0)
    return nested(frames, within, frame_size(new))


def nested(blocks: Places, within: Places, width: int) -> Places:
    is_gone = (within == GONE) | (blocks[:, None] == GONE)
    return np.where(is_gone, GONE, blocks[:, None] * width + within).ravel()
