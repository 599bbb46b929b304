"""Reaching the separate environments of a `VectorEnv`: their infos and masks."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from tiltyard.envs.gymnasium.layers import mask_methods
from tiltyard.envs.gymnasium.masks import Methods
from tiltyard.envs.gymnasium.returns import (
    Info,
    call,
)

# An environment in another process cannot be looked into, only asked for one name at a time.
_REMOTE_MASKS = (
    *("action_masks", "action_mask", "get_action_masks", "get_action_mask"),
    *("valid_action_masks", "valid_action_mask"),
    *("legal_actions", "get_legal_actions", "valid_actions", "get_valid_actions"),
)

Infos = Info | list[Info]  # merged, or one for each environment as under `DictInfoToList`


class MaskMethods:
    """The methods that give masks: the `VectorEnv`'s own, or else those of its environments."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        core, self._agents = env.unwrapped, range(env.num_envs)
        self._batched = mask_methods(env)
        self._separate: list[Methods] = [{} for _ in self._agents]
        if isinstance(core, SyncVectorEnv):
            self._separate = [mask_methods(each) for each in core.envs]
        elif isinstance(core, AsyncVectorEnv):
            names = [name for name in _REMOTE_MASKS if all(core.call("has_wrapper_attr", name))]
            remote = {name: partial(_ask_remotely, core, name) for name in names}
            self._batched = {**remote, **self._batched}
        self.exist = bool(self._batched or any(self._separate))

    def for_one_step(self) -> Sequence[Methods]:
        if not self._batched:
            return self._separate
        once = {name: cache(method) for name, method in self._batched.items()}
        return [
            {name: partial(_row, method, agent) for name, method in once.items()}
            for agent in self._agents
        ]


def _ask_remotely(env: AsyncVectorEnv, name: str) -> Any:
    return call(f"{name}()", env.call, name)  # a failure ends the processes, and so the run


def _row(method: Callable[[], Any], agent: int) -> Any:
    return _pick_row(method(), agent)


def without(infos: Infos, key: str) -> Infos:
    if isinstance(infos, list):
        return [{name: each[name] for name in each if name != key} for each in infos]
    return {name: infos[name] for name in infos if name != key}


def entry(infos: Infos, key: str, agent: int) -> Any:
    """One environment's value, or None. In a merged info, `_key` flags those that gave one."""
    if isinstance(infos, list):
        return infos[agent].get(key)
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][agent]):
        return None
    return _pick_row(infos[key], agent)


def _pick_row(values: Any, agent: int) -> Any:
    if isinstance(values, Mapping):
        names = [name for name in values if not str(name).startswith("_")]
        return {name: entry(values, name, agent) for name in names}
    has_rows = values is not None and not np.isscalar(values) and getattr(values, "ndim", None) != 0
    return values[agent] if has_rows and agent < len(values) else None
