"""Finding an agent's action mask: in its observation, in its info, or by asking the game."""

import logging
import re
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from tiltyard.envs.gymnasium.mask_forms import Flags, MaskDecoder
from tiltyard.envs.gymnasium.nesting import Path, parts_of, pick
from tiltyard.envs.gymnasium.returns import Info, summed_up
from tiltyard.errors import TiltyardError

logger = logging.getLogger(__name__)

Methods = Mapping[str, Callable[[], Any]]  # for one agent, by name


class Naming(IntEnum):
    """What a name says about its value. An agent's mask is the first in this order that fits."""

    ACTION_MASK = 0
    ACTION_LIST = 1
    MASK = 2  # Tianshou's name, which other games give to masks of other things
    UNCLEAR = 3  # perhaps of one branch, or true where an action is forbidden


_ALLOWED = "(legal|valid|avail|available|allowed|possible)"
_PATTERNS = {
    Naming.ACTION_MASK: rf"(get_)?({_ALLOWED}_((action|move)s?_)?|actions?_?)masks?",
    Naming.ACTION_LIST: rf"(get_)?{_ALLOWED}_(actions|moves)",
    Naming.MASK: "(get_)?masks?",
    Naming.UNCLEAR: "(?!_).*(mask.*|(illegal|invalid|forbidden)_(actions|moves))",
}


@lru_cache(1024)
def naming(name: Hashable) -> Naming | None:
    """None for a name that has nothing to do with masks."""
    word = re.sub("(?<=[a-z])(?=[A-Z])|[ -]", "_", str(name)).lower()
    return next((kind for kind, each in _PATTERNS.items() if re.fullmatch(each, word)), None)


def observed_masks(space: object, path: Path = ()) -> list[Path]:
    """The parts of an observation space that are named like masks."""
    found = []
    for key, part in parts_of(space):
        found += observed_masks(part, (*path, key)) if naming(key) is None else [(*path, key)]
    return found


class _Source(NamedTuple):
    kind: Naming
    holder: Literal["observation", "info", "env"]
    label: str  # for messages


_Offer = tuple[_Source, Any]


@lru_cache(1024)
def _source(holder: Literal["observation", "info", "env"], name: Hashable) -> _Source | None:
    label = f"env.{name}" if holder == "env" else f"{holder}[{name!r}]"
    return None if (kind := naming(name)) is None else _Source(kind, holder, label)


class MaskReader:
    """A mask that cannot be used earns one warning, and allows everything."""

    def __init__(self, observed: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
        self._decoder = MaskDecoder(actions)
        self._starts = np.cumsum([0, *self._decoder.branches[:-1]])
        sources = {path: _source("observation", path[-1]) for path in observed_masks(observed)}
        self._observed = {path: source for path, source in sources.items() if source}
        self.is_observed = bool(self._observed)
        self._warned_of: set[str] = set()
        self._ignored: set[str] = set()

    def read(
        self,
        observations: Sequence[Any],
        infos: Sequence[Info],
        methods: Sequence[Methods],
        finished: Container[int] = (),
    ) -> Flags | None:
        """A row for each agent, or None if none has a mask. `finished` rows allow everything."""
        names = set().union(*infos, *methods)
        if not self._observed and all(naming(name) is None for name in names):
            return None
        allowed = None
        for row, sources in enumerate(zip(observations, infos, methods, strict=True)):
            if row not in finished and (flags := self._first_usable(*sources)) is not None:
                if allowed is None:
                    allowed = np.ones((len(infos), self._decoder.choices), np.bool_)
                allowed[row] = flags
        return None if allowed is None else self._without_empty_branches(allowed)

    def _first_usable(self, observation: Any, info: Info, methods: Methods) -> Flags | None:
        for source, value in self._offers(observation, info, methods):
            if source.label in self._ignored:
                continue
            try:
                if (flags := self._decode(source, value)) is not None:
                    return flags
            except TiltyardError:
                raise
            except Exception as error:  # whatever the game's own method raises
                why = str(error) if type(error) is ValueError else summed_up(error)
                self._warn(source.label, f"{source.label} cannot be used as an action mask: {why}.")
                if source.kind is not Naming.ACTION_MASK:  # it was something else all along
                    self._ignored.add(source.label)
        return None

    def _offers(self, observation: Any, info: Info, methods: Methods) -> list[_Offer]:
        offers = [(source, pick(observation, path)) for path, source in self._observed.items()]
        for key in info:
            if source := _source("info", key):
                offers.append((source, info[key]))
        for name in methods:
            if source := _source("env", name):
                offers.append((source, methods[name]))
        if len(offers) > 1:
            offers.sort(key=lambda offer: offer[0].kind)
        return offers

    def _decode(self, source: _Source, value: Any) -> Flags | None:
        kind, decoder = source.kind, self._decoder
        if kind is not Naming.ACTION_MASK and not decoder.choices:
            return None
        if source.holder == "env" and kind is not Naming.UNCLEAR:
            value = value()
        if value is None or (kind is not Naming.ACTION_MASK and np.isscalar(value)):
            return None  # such as a count of the legal moves
        if kind is Naming.UNCLEAR:
            raise ValueError(
                "its name leaves its meaning open. If it is one, give it as info['action_mask'], "
                "true where an action is allowed"
            )
        if source.holder == "observation":
            return decoder.from_flags(self._newest_frame(value))
        return decoder.from_list(value) if kind is Naming.ACTION_LIST else decoder.from_flags(value)

    def _newest_frame(self, mask: Any) -> Any:
        """A wrapper that stacks observations stacks their masks too."""
        is_stacked = isinstance(mask, np.ndarray) and mask.ndim > 1 and len(mask) > 0
        return mask[-1] if is_stacked and mask[-1].size == self._decoder.choices else mask

    def _without_empty_branches(self, allowed: Flags) -> Flags:
        has_choice = np.logical_or.reduceat(allowed, self._starts, axis=1)
        if not has_choice.all():
            self._warn("", "An action mask forbids every choice, so all are allowed at such steps.")
            allowed |= np.repeat(~has_choice, self._decoder.branches, axis=1)
        return allowed

    def _warn(self, source: str, message: str) -> None:
        if source not in self._warned_of:
            self._warned_of.add(source)
            logger.warning("%s", message)
