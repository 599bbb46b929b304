"""The settings that a search may try."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.files.values import read_number
from tiltyard.config.loading import RawConfig
from tiltyard.config.sections.experiments import Dimension
from tiltyard.config.sections.settings import Settings
from tiltyard.console import errors_only
from tiltyard.errors import ConfigError
from tiltyard.experiments.default_space import default_parameters
from tiltyard.experiments.paths import BadPath, behavior_blocks, look_up, split_block, targets

logger = logging.getLogger(__name__)

Point = dict[str, Any]  # a value for each path

_BATCH, _BUFFER = ("hyperparameters", "batch_size"), ("hyperparameters", "buffer_size")
_MULTIPLE = ("hyperparameters", "buffer_size_multiple")
_MEMORY = ("network_settings", "memory")
_SEQUENCE = (*_MEMORY, "sequence_length")


@dataclass(frozen=True)
class Axis:
    """The values that one searched parameter can take: either choices, or a range."""

    targets: list[KeyPath]
    choices: tuple[Any, ...] | None
    low: float = 0.0
    high: float = 0.0
    log: bool = False
    integer: bool = False
    step: int = 1  # a whole number is rounded down to a multiple of this

    def valid(self, value: Any) -> Any:
        if self.choices is not None or not self.integer:
            return value
        whole = round(value)
        return whole if self.step == 1 else max(whole - whole % self.step, self.step)

    def drawn_like(self, value: Any) -> Any:
        """Round a value from an earlier search as this axis would have drawn it."""
        return round(value) if self.integer else value


class Space:
    """A search's axes, and the settings at each point. Checks every path and value when built."""

    def __init__(self, raw: RawConfig) -> None:
        base = raw.resolve()
        if not (base.search and base.search.parameters):
            parameters = default_parameters(base)
            logger.info("The search varies the usual settings: %s.", ", ".join(parameters))
            with errors_only("tiltyard.config"):  # its warnings have been shown
                raw = raw.changed({("search", "parameters"): parameters})
                base = raw.resolve()
        self.base = base
        assert base.search
        self.search = search = base.search
        if search.behavior is not None:
            base.behavior(search.behavior)
        self._raw = raw.changed(self._explicit_defaults())
        self.axes: dict[str, Axis] = {}
        for path, dimension in search.parameters.items():
            where = base.where("search", "parameters", path)
            try:
                self._add(path, dimension, where)
            except BadPath as error:
                raise ConfigError(f"{where}: {path} {error}") from None
        if not self.axes:
            raise ConfigError(f"{base.where('search')}: that leaves nothing to search.")

    @property
    def grid_size(self) -> int:
        return math.prod(len(axis.choices or ()) for axis in self.axes.values())

    def grid_point(self, index: int) -> Point:
        """The grid's point at `index`. The last parameter changes fastest."""
        point = {}
        for path, axis in reversed(self.axes.items()):
            assert axis.choices
            index, place = divmod(index, len(axis.choices))
            point[path] = axis.choices[place]
        return dict(reversed(point.items()))

    def applied(self, point: Point) -> Point:
        """The values that a trial really gets."""
        changes = self._changes(point)
        return {
            path: changes.get(self.axes[path].targets[0], self.axes[path].valid(value))
            for path, value in point.items()
        }

    def settings(self, point: Point) -> Settings:
        with errors_only("tiltyard.config"):  # its warnings have been shown
            return self._raw.changed(self._changes(point)).resolve()

    def _explicit_defaults(self) -> dict[KeyPath, Any]:
        """Write out the defaults that would change if a trial added a key beside them."""
        changes: dict[KeyPath, Any] = {}
        only = self.search.behavior
        blocks = behavior_blocks(self.base) if only is None else [("behaviors", only)]
        for block in dict.fromkeys([*behavior_blocks(self.base), *blocks]):
            behavior = look_up(self.base, block)
            changes[*block, "trainer_type"] = behavior.trainer_type
            if extrinsic := behavior.reward_signals.extrinsic:
                changes[*block, "reward_signals", "extrinsic", "strength"] = extrinsic.strength
            if self.search.objective and block in blocks:
                changes[*block, "objective"] = self.search.objective.model_dump()
        return changes

    def _add(self, path: str, dimension: Dimension, where: str) -> None:
        keys = targets(path, self.base, self._raw.data, self.search.behavior)
        keys = [each for each in keys if not self._lacks_memory(each)]
        if not keys:
            logger.warning("%s: %s is left out, since there is no memory to tune.", where, path)
            return
        for each in keys:
            self._require_free(each)
            if _is_setting(each):
                look_up(self.base, each)
        choices = dimension.choices and tuple(map(_as_number, dimension.choices))
        low, high = dimension.low or 0.0, dimension.high or 0.0
        axis = Axis(keys, choices, low, high, dimension.log)
        if choices is None:
            axis = self._typed(path, axis, dimension)
        self.axes[path] = axis
        for value in axis.choices or (axis.low, axis.high):
            self._try(path, value)
        block, within = split_block(keys[0])
        for length in range(1, len(within) if block else 0):
            if look_up(self.base, (*block, *within[:length])) is None:
                logger.warning(
                    "%s: %s turns on %s in every trial.", where, path, within[length - 1]
                )
                break

    def _typed(self, path: str, axis: Axis, dimension: Dimension) -> Axis:
        """Fit a range to its setting: make it whole numbers or grid points where needed."""
        integer, step = dimension.integer, self._step(path, axis)
        if integer is None and split_block(axis.targets[0])[1] == _MULTIPLE:
            integer = axis.low.is_integer() and axis.high.is_integer()
        elif integer is None:
            self.axes[path] = axis
            integer = step > 1 or type(self._try(path, axis.high)) is int
        if integer:
            low, high = math.ceil(axis.low), math.floor(axis.high)
            if low > high:
                raise BadPath("is a whole number, and its range holds none.")
            axis = replace(axis, low=low, high=high, integer=True, step=step)
        if dimension.points:
            spaced = (np.geomspace if axis.log else np.linspace)(
                axis.low, axis.high, dimension.points
            )
            values = (axis.valid(float(f"{value:.6g}")) for value in spaced)
            return replace(axis, choices=tuple(dict.fromkeys(values)))
        if self.search.method == "grid":
            raise BadPath("is a range, and a grid needs values. List them, or add 'points: 4'.")
        return axis

    def _step(self, path: str, axis: Axis) -> int:
        if path.endswith(("memory_size", "encoding_size")):
            return 4
        for block, keys in map(split_block, axis.targets):
            is_width = keys == ("network_settings", "hidden_units")
            if is_width and look_up(self.base, block).hyperparameters.uses_groups:
                return 4  # its attention has four heads
        return 1

    def _try(self, path: str, value: Any) -> Any:
        """Validate `value` for `path` alone, and return what the setting becomes."""
        keys = self.axes[path].targets[0]
        try:
            settings = self.settings({path: value})
        except (ConfigError, ValueError) as error:
            raise BadPath(f"cannot be {value!r}:\n  {error}") from None
        return look_up(settings, keys) if _is_setting(keys) else None

    def _lacks_memory(self, keys: KeyPath) -> bool:
        block, within = split_block(keys)
        return within[:-1] == _MEMORY and not look_up(self.base, (*block, *_MEMORY))

    def _require_free(self, keys: KeyPath) -> None:
        if flag := self._raw.places.flags.get(keys):
            raise BadPath(f"is also set by {flag}, which would win. Leave one out.")
        for other, axis in self.axes.items():
            if _setting(keys) in map(_setting, axis.targets):
                raise BadPath(f"sets the same thing as {other}. Keep one.")

    def _changes(self, point: Mapping[str, Any]) -> dict[KeyPath, Any]:
        changes = {
            keys: self.axes[path].valid(value)
            for path, value in point.items()
            for keys in self.axes[path].targets
        }
        for block in {split_block(keys)[0] for keys in changes} - {()}:
            self._fit_to_batch(block, changes)
        return changes

    def _fit_to_batch(self, block: KeyPath, changes: dict[KeyPath, Any]) -> None:
        def number(keys: KeyPath) -> float:
            given = changes.get((*block, *keys), look_up(self.base, (*block, *keys)))
            return read_number(given or 0)

        batch = int(number(_BATCH))
        if (multiple := changes.pop((*block, *_MULTIPLE), None)) is not None:
            changes[*block, *_BUFFER] = int(batch * read_number(multiple))
        if 0 < number(_BUFFER) < batch:  # no update would ever be made
            changes[*block, *_BUFFER] = batch
        if number(_SEQUENCE) > batch > 0:
            changes[*block, *_SEQUENCE] = batch


def _is_setting(keys: KeyPath) -> bool:
    """Whether the keys name a field of `Settings`, not a parameter or buffer_size_multiple."""
    return keys[0] != "environment_parameters" and split_block(keys)[1] != _MULTIPLE


def _setting(keys: KeyPath) -> KeyPath:
    block, within = split_block(keys)
    return (*block, *_BUFFER) if within == _MULTIPLE else keys


def _as_number(choice: Any) -> Any:
    """Convert a choice such as 1e-4, which YAML 1.1 reads as text, to a number."""
    try:
        number = read_number(choice) if isinstance(choice, str) else choice
    except ValueError:
        return choice
    return choice if isinstance(number, float) and not math.isfinite(number) else number
