"""Looking through an environment's wrappers, for masks and for state that is never saved."""

import logging
import re
from collections.abc import Hashable, Iterator
from functools import partial
from inspect import getattr_static, isroutine
from typing import Any

from tiltyard.envs.gymnasium.masks import Methods, Naming, naming, observed_masks

logger = logging.getLogger(__name__)

_RUNNING_ATTRIBUTE = re.compile(r"(^|_)rms($|_)|running_(mean|var|std|stat)", re.IGNORECASE)
_RUNNING_CLASS = re.compile(r"Running(Mean|Stat|Norm)|Welford")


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


def warn_of_running_statistics(env: Any) -> None:
    for layer in layers(env):
        if not getattr(layer, "update_running_mean", True):
            continue  # frozen, and so the same in every process
        name = type(layer).__name__
        if names := " ".join(_running_attributes(layer)):
            of_rewards = re.search("reward|ret", f"{name} {names}", re.IGNORECASE)
            warn_of_normalizer(name, of_rewards=bool(of_rewards) and "ob" not in names)


def warn_of_normalizer(name: str, *, of_rewards: bool) -> None:
    if of_rewards:
        logger.warning(
            "%s rescales rewards by running statistics, which are not saved. Charts, scores and "
            "lessons see the rescaled rewards, so they cannot be compared with the game's own, or "
            "with those of a resumed run. Remove it to see the real ones.",
            name,
        )
    else:
        logger.warning(
            "%s keeps running statistics that are saved in neither checkpoints nor the model, "
            "which may then play no better than chance. Remove it, and set normalize: true in "
            "network_settings, whose statistics are saved in both.",
            name,
        )


def warn_if_mask_is_hidden(env: Any, agent: Hashable = None) -> None:
    """For an environment that seems to have no mask. `agent` is for PettingZoo's."""
    inner = (getattr(layer, "observation_space", None) for layer in list(layers(env))[1:])
    if any(observed_masks(space(agent) if callable(space) else space) for space in inner):
        logger.warning(
            "A wrapper has flattened or removed the action mask in the environment's observation, "
            "so forbidden actions will be taken. Give it as info['action_mask'] too."
        )


def _running_attributes(layer: Any) -> Iterator[str]:
    attributes = getattr(layer, "__dict__", {})
    for name, value in attributes.items():
        if _RUNNING_ATTRIBUTE.search(name) or _RUNNING_CLASS.search(type(value).__name__):
            yield name
    plain = {name.strip("_").removeprefix("obs_") for name in attributes}
    if "mean" in plain and plain & {"count", "n"} and plain & {"var", "std", "m2", "M2"}:
        yield "mean"
