"""The table of what was kept, added and dropped."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiltyard.specs import SensorSpec
from tiltyard.transfer.layouts import GONE, Places, size_of
from tiltyard.transfer.matching import Mapping

_UNITS = {"vector": "values", "entities": "features", "image": "channels"}
_Row = tuple[str, int, int, int]


def table(mapping: Mapping) -> str:
    rows = [("", "Kept", "Added", "Dropped"), *_sensors(mapping), *_actions(mapping)]
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"  {name:{width}}" + "".join(f"{x:>9}" for x in rest) for name, *rest in rows)


def _sensors(mapping: Mapping) -> Iterator[_Row]:
    old = mapping.old.sensors
    former = {found.index: before for before, found in mapping.sensors.items()}
    for index, sensor in enumerate(mapping.new.sensors):
        if (before := former.get(index)) is not None:
            places = mapping.sensors[before].places
            yield _row(_label(sensor, old[before]), places, size_of(sensor))
        elif all(sensor.shape):
            yield _label(sensor, sensor), 0, size_of(sensor), 0
    for before, sensor in enumerate(old):
        if before not in mapping.sensors and all(sensor.shape):
            yield _label(sensor, sensor), 0, 0, size_of(sensor)


def _actions(mapping: Mapping) -> Iterator[_Row]:
    actions = mapping.new.actions
    kinds: Sequence[tuple[str, Places, int]] = (
        ("Continuous actions", mapping.continuous, actions.continuous),
        ("Branches", mapping.branches, len(actions.branches)),
        ("Choices", mapping.choices, actions.choices),
    )
    yield from (_row(name, places, count) for name, places, count in kinds if len(places) or count)


def _row(name: str, places: Places, count: int) -> _Row:
    kept = len(np.unique(places[places != GONE]))
    return name, kept, count - kept, len(places) - kept


def _label(sensor: SensorSpec, former: SensorSpec) -> str:
    was = [] if former.name == sensor.name else [repr(former.name)]
    if sensor.kind != "vector" and former.shape != sensor.shape:
        was.append(str(list(former.shape)))
    label = f"{sensor.name!r}, {_UNITS[sensor.kind]}"
    return f"{label} (was {' '.join(was)})" if was else label
