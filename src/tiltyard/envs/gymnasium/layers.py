"""Looking through an environment's wrappers, and finding masks in them."""

import logging
from collections.abc import Hashable, Iterator
from functools import partial
from inspect import getattr_static, isroutine
from typing import Any

from tiltyard.envs.gymnasium.masks import Methods, Naming, naming, observed_masks

logger = logging.getLogger(__name__)


def layers(env: Any) -> Iterator[Any]:
    """A Gymnasium, vector or PettingZoo environment, and each that it wraps, outermost first."""
    while env is not None:
        yield env
        if getattr(env, "unwrapped", env) is env:
            return
        env = vars(env).get("env", vars(env).get("aec_env"))


def mask_members(env: Any) -> dict[str, Any]:
    """The outermost layer that has each method or attribute that is named like a mask."""
    owners: dict[str, Any] = {}
    for layer in layers(env):
        for name in dir(layer):
            if (kind := naming(name)) is None:
                continue
            # Games keep masks of their maps for their own use.
            may_be_one = kind is Naming.MASK or "action" in name.lower()
            is_method = isroutine(getattr_static(layer, name, None))
            if kind <= Naming.ACTION_LIST or (is_method and may_be_one):
                owners.setdefault(name, layer)
    return owners


def mask_methods(env: Any) -> Methods:
    def ask(owner: Any, name: str) -> Any:
        member = getattr(owner, name)
        return member() if callable(member) else member

    return {name: partial(ask, owner, name) for name, owner in mask_members(env).items()}


def warn_if_mask_is_hidden(env: Any, agent: Hashable = None) -> None:
    """For an environment that seems to have no mask. `agent` is for PettingZoo's."""
    inner = (getattr(layer, "observation_space", None) for layer in list(layers(env))[1:])
    if any(observed_masks(space(agent) if callable(space) else space) for space in inner):
        logger.warning(
            "A wrapper has flattened or removed the action mask in the environment's observation, "
            "so forbidden actions will be taken. Give it as info['action_mask'] too."
        )
