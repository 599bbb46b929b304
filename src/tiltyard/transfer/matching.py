"""Which of a game's sensors and actions are those that an earlier policy knew."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.sections.mapping import NEW, InitMapping, SensorMapping
from tiltyard.errors import ConfigError
from tiltyard.specs import BehaviorSpec, SensorSpec
from tiltyard.transfer.layouts import (
    GONE,
    Places,
    appended,
    frame_size,
    from_entries,
    in_every_frame,
    value_places,
)
from tiltyard.transfer.rays import Layout, possible_layouts

_SIZES_IN_NAME = re.compile(r"^StackingSensor_size\d+_|_size\d+$")  # as Unity puts them there
_NO_NAME = re.compile(r"obs_\d+")


class SensorMatch(NamedTuple):
    index: int  # type: ignore[assignment]  # of the new sensor
    places: Places
    is_assumed: bool  # that values were added or removed at the end


@dataclass(frozen=True)
class Mapping:
    old: BehaviorSpec
    new: BehaviorSpec
    sensors: dict[int, SensorMatch]  # by old sensor, for those that remain
    continuous: Places
    branches: Places
    choices: Places  # of all branches, side by side

    @property
    def keeps_choices(self) -> bool:
        same_sizes = self.old.actions.branches == self.new.actions.branches
        return same_sizes and bool((self.choices == np.arange(len(self.choices))).all())

    def layouts(self, given: InitMapping, seen: Sequence[NDArray[Any]]) -> dict[int, list[Layout]]:
        """By old sensor, for each vector that may hold changed rays. `seen` is by new sensor."""
        layouts = {}
        for before, found in self.sensors.items():
            old, new = self.old.sensors[before], self.new.sensors[found.index]
            own = given.sensors.get(new.name, SensorMapping())
            if (
                new.kind == "vector"
                and own.values is None
                and (found.is_assumed or own.former_rays)
            ):
                newest = seen[found.index][:, -frame_size(new) :]
                layouts[before] = [
                    each._replace(places=in_every_frame(each.places, old, new))
                    for each in possible_layouts(frame_size(old), newest, new.name, own)
                ]
        return layouts

    def with_layouts(self, chosen: dict[int, Layout]) -> "Mapping":
        sensors = {
            before: SensorMatch(self.sensors[before].index, each.places, not each.description)
            for before, each in chosen.items()
        }
        return replace(self, sensors=self.sensors | sensors)


def match(old: BehaviorSpec, new: BehaviorSpec, given: InitMapping) -> Mapping:
    pairs = _pair_sensors(old.sensors, new.sensors, given)
    former, sensors = list(old.sensors), {}
    for before, now in pairs.items():
        sensor = new.sensors[now]
        former[before] = _with_stack_guessed(former[before], sensor)
        own = given.sensors.get(sensor.name, SensorMapping())
        sensors[before] = SensorMatch(now, *value_places(former[before], sensor, own))

    counts = old.actions.continuous, new.actions.continuous
    continuous = _given_or_appended(given.continuous, *counts, "continuous actions")
    branches = _branch_places(old.actions.branches, new.actions.branches, given)
    choices = _choice_places(old.actions.branches, new.actions.branches, branches, given)
    for what, is_shared in ("sensor", sensors), ("action", {*continuous, *choices} - {GONE}):
        if not is_shared:
            raise ConfigError(
                f"The game has no {what} in common with them, so there is no skill to keep. Check "
                "the run, say what has moved in init_mapping, or start afresh."
            )
    return Mapping(replace(old, sensors=tuple(former)), new, sensors, continuous, branches, choices)


def _pair_sensors(
    old: Sequence[SensorSpec], new: Sequence[SensorSpec], given: InitMapping
) -> dict[int, int]:
    """From old indices to new: as given, then by name, then by shape."""
    left, waiting = ({i: x for i, x in enumerate(side) if all(x.shape)} for side in (old, new))
    pairs: dict[int, int] = {}

    def pair(before: int, now: int) -> None:
        pairs[before] = now
        del left[before], waiting[now]

    def pair_by(key: Callable[[SensorSpec], Hashable], *, in_order: bool) -> None:
        for now, sensor in list(waiting.items()):
            fitting, rivals = (
                [
                    i
                    for i, each in side.items()
                    if (each.kind, key(each)) == (sensor.kind, key(sensor))
                ]
                for side in (left, waiting)
            )
            if fitting and not in_order and len(fitting) + len(rivals) > 2:
                raise ConfigError(
                    f"The sensor {sensor.name!r} could be new, or the former "
                    f"{' or '.join(repr(left[i].name) for i in fitting)}. Say which in the "
                    f"behavior's settings, as in init_mapping: {{sensors: {{{sensor.name}: {{was: "
                    f"{left[fitting[0]].name}}}}}}}, or with was: {NEW}."
                )
            if fitting:
                pair(fitting[0], now)

    for name, own in given.sensors.items():
        now = _named(name, waiting, "the game has")
        if own.was == NEW:
            del waiting[now]
        elif own.was is not None:
            alike = {i: each for i, each in left.items() if each.kind == waiting[now].kind}
            pair(_named(own.was, alike, "the weights have"), now)
    has_no_names = all(_NO_NAME.fullmatch(each.name) for each in old)
    pair_by(lambda each: each.name, in_order=True)
    pair_by(lambda each: _SIZES_IN_NAME.sub("", each.name), in_order=True)
    pair_by(lambda each: each.shape[each.kind == "entities" :], in_order=has_no_names)
    if has_no_names or not pairs:
        pair_by(lambda each: each.kind, in_order=has_no_names)
    return dict(sorted(pairs.items()))


def _named(name: str, sensors: dict[int, SensorSpec], owner: str) -> int:
    names = {each.name: index for index, each in sensors.items()}
    if name not in names:
        raise ConfigError(
            f"init_mapping names the sensor {name!r}, but {owner} only these that fit: "
            f"{', '.join(names) or 'none'}.{did_you_mean(name, names)}"
        )
    return names[name]


def _with_stack_guessed(old: SensorSpec, new: SensorSpec) -> SensorSpec:
    """Only its name says that a sensor was stacked, and a model file has no names."""
    frames, rest = divmod(old.shape[0], new.shape[0] // new.stack)
    is_guessed = _NO_NAME.fullmatch(old.name) and new.stack > 1
    if not is_guessed or (rest and old.shape[0] % new.stack):
        return old
    return replace(old, stack=new.stack if rest else frames)


def _given_or_appended(given: Sequence[int | str] | None, old: int, new: int, what: str) -> Places:
    return appended(old, new) if given is None else from_entries(given, old, new, what)


def _branch_places(old: Sequence[int], new: Sequence[int], given: InitMapping) -> Places:
    """By position, unless the sizes show which branches were put in or taken out."""
    places = _given_or_appended(given.branches, len(old), len(new), "branches")
    fewer, more = sorted((old, new), key=len)
    rest = iter(enumerate(more))
    found = [next((i for i, each in rest if each == size), GONE) for size in fewer]
    if given.branches is not None or len(old) == len(new) or GONE in found:
        return places
    if len(old) < len(new):
        return np.array(found, np.int64)
    return from_entries(found, len(old), len(new), "branches")


def _choice_places(
    old: Sequence[int], new: Sequence[int], branches: Places, given: InitMapping
) -> Places:
    if len(given.choices) > len(new):
        raise ConfigError(
            f"init_mapping has choices for {len(given.choices)} branches, but the game has "
            f"{len(new)}. Give one list for each, as in choices: [[0, {NEW}, 1]]."
        )
    starts, entries = list(accumulate(new, initial=0)), dict(enumerate(given.choices))
    parts = [np.zeros(0, np.int64)]
    for size, branch in zip(old, branches.tolist(), strict=True):
        within = np.full(size, GONE)
        if branch != GONE:
            what = f"choices of branch {branch}"
            within = _given_or_appended(entries.get(branch), size, new[branch], what)
        parts.append(np.where(within == GONE, GONE, starts[branch] + within))
    return np.concatenate(parts)
