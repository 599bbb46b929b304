"""Wrappers that keep running statistics, such as `NormalizeObservation`.

Those statistics are in no checkpoint or model, so a model that relied on them could play nowhere
else. Such a wrapper is switched off, and the model normalises the game's own values instead.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NoReturn

import numpy as np
from gymnasium import ObservationWrapper, Space, spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorObservationWrapper
from gymnasium.vector.utils import batch_space

from tiltyard.envs.gymnasium.layers import layers
from tiltyard.envs.gymnasium.nesting import leaves
from tiltyard.errors import GameError

logger = logging.getLogger(__name__)

_RUNNING_ATTRIBUTE = re.compile(r"(^|_)rms($|_)|running_(mean|var|std|stat)", re.IGNORECASE)
_RUNNING_CLASS = re.compile(r"Running(Mean|Stat|Norm)|Welford")
_OF_OBSERVATIONS = re.compile(r"(\b|_)obs?(\b|_)|observation|Obs(?![a-z])|Observation")
_OF_REWARDS = re.compile(r"reward|return|(\b|_)(ret|rew)(\b|_)", re.IGNORECASE)
_NORMALIZES = re.compile(r"normali[sz]|whiten|standardi[sz]|Norm\b", re.IGNORECASE)

_OBSERVATION_WRAPPERS = ObservationWrapper, VectorObservationWrapper
_TRANSFORMS = wrappers.TransformObservation, wrappers.vector.TransformObservation
# Those that treat the game's own values as they would treat normalised ones.
_REARRANGING = {
    *("FlattenObservation", "ReshapeObservation", "DtypeObservation", "DelayObservation"),
    *("FrameStackObservation", "TimeAwareObservation"),
}
_CLIP = 5.0  # where the model's normaliser clips, so that a wider clip adds nothing


def switch_off_normalizers(env: Any, *, tell: bool = True) -> Space[Any] | None:
    """The space of the observations that `env` now gives, or None if it had no normaliser."""
    outer, core = list(layers(env)), getattr(env, "unwrapped", env)
    if isinstance(core, AsyncVectorEnv):
        return _switch_off_remotely(outer, core)
    first, *rest = map(layers, core.envs) if isinstance(core, SyncVectorEnv) else [iter(())]
    for each in rest:
        _switch_off(list(each), tell=False)
    return _switch_off([*outer, *first], tell)


def _switch_off(chain: Sequence[Any], tell: bool) -> Space[Any] | None:
    """`chain` has an environment's layers, outermost first."""
    found = [index for index, layer in enumerate(chain) if _normalizes(layer, tell)]
    if not found:
        return None
    innermost = chain[found[-1]]
    for index, layer in enumerate(chain[: found[-1] + 1]):
        if index in found and not _can_be_skipped(layer):
            _refuse(layer, "it cannot be switched off")
        elif index in found or _only_clips(layer):
            name = "observation" if isinstance(layer, ObservationWrapper) else "observations"
            setattr(layer, name, _unchanged)
        elif _changes_values(layer):
            _refuse(innermost, f"{type(layer).__name__} works on its results")
    if tell:
        logger.info(
            "%s is switched off, since a model cannot take its statistics along. The model reads "
            "the game's own observations.",
            type(innermost).__name__,
        )
    return _raw_space(_space(innermost.env), _space(chain[0]))


def _switch_off_remotely(outer: Sequence[Any], core: AsyncVectorEnv) -> Space[Any] | None:
    """Other processes cannot be looked into, so a spare shows what their environments need."""

    def has(name: str) -> bool:
        return any(core.call("has_wrapper_attr", name))

    spare = None
    # A single copy may be all that can be open, so it gets a spare only if it surely needs one.
    if has("obs_rms") or (core.num_envs > 1 and has("observation")):
        with suppress(Exception):  # its port may be taken
            spare = core.env_fns[0]()
    if spare is None:
        if has("obs_rms") and any(core.get_attr("update_running_mean")):
            _refuse(core, "the wrapper that does it is out of reach in other processes")
        if has("return_rms"):
            _warn_of_rewards("NormalizeReward")
        return _switch_off(outer, tell=True)
    with closing(spare):
        inner = list(layers(spare))
        space = _switch_off([*outer, *inner], tell=True)
    if skipped := [each for each in inner if vars(each).get("observation") is _unchanged]:
        # Setting an attribute reaches only the outermost wrapper that has it.
        if skipped == [each for each in inner if hasattr(each, "observation")][:1]:
            core.set_attr("observation", _unchanged)
        else:
            _refuse(skipped[-1], "another wrapper hides it within the AsyncVectorEnv's processes")
    return space


def _normalizes(layer: Any, tell: bool) -> bool:
    """Whether it surely does so to observations. Other running statistics get a warning."""
    name, attributes = type(layer).__name__, " ".join(_running_attributes(layer))
    # Frozen statistics are the same in every process, and so are a part of the game.
    if not attributes or not getattr(layer, "update_running_mean", True):
        return False
    words = f"{name} {attributes}"
    if isinstance(layer, _OBSERVATION_WRAPPERS) or _OF_OBSERVATIONS.search(words):
        return True
    if _OF_REWARDS.search(words):
        if tell:
            _warn_of_rewards(name)
        return False
    if _NORMALIZES.search(words):
        return True
    if tell:
        logger.warning(
            "%s keeps running statistics, which are not saved. If it scales observations by them, "
            "remove that, and set normalize: true in network_settings.",
            name,
        )
    return False


def _running_attributes(layer: Any) -> Iterator[str]:
    attributes = getattr(layer, "__dict__", {})
    for name, value in attributes.items():
        if _RUNNING_ATTRIBUTE.search(name) or _RUNNING_CLASS.search(type(value).__name__):
            yield name
    plain = {name.strip("_").removeprefix("obs_"): name for name in attributes}
    if (
        "mean" in plain
        and plain.keys() & {"count", "n"}
        and plain.keys() & {"var", "std", "m2", "M2"}
    ):
        yield plain["mean"]


def _can_be_skipped(layer: Any) -> bool:
    is_wrapper = isinstance(layer, _OBSERVATION_WRAPPERS)
    return is_wrapper and _shapes(_space(layer)) == _shapes(_space(layer.env))


def _only_clips(layer: Any) -> bool:
    """As in the common recipe, which clips normalised values to ±10."""
    if type(layer) not in _TRANSFORMS or not _can_be_skipped(layer):
        return False
    shape = layer.observation_space.shape
    with suppress(Exception):  # a function that fails on these is no clip
        usual = np.random.default_rng(0).uniform(-_CLIP, _CLIP, (8, *shape)).astype(np.float32)
        return all(np.array_equal(layer.func(each.copy()), each) for each in usual)
    return False


def _changes_values(layer: Any) -> bool:
    if type(layer).__name__ in _REARRANGING or not hasattr(layer, "env"):
        return False
    return isinstance(layer, _OBSERVATION_WRAPPERS) or _space(layer) != _space(layer.env)


def _raw_space(inner: Space[Any], outer: Space[Any]) -> Space[Any]:
    """Wrappers declare floats, where the game's own values may be pixels or categories."""
    if _shapes(inner) == _shapes(outer):
        return inner
    if isinstance(inner, spaces.Box) and outer.shape and outer.shape[1:] == inner.shape:
        return batch_space(inner, outer.shape[0])
    return outer


def _space(layer: Any) -> Any:
    is_vector = isinstance(layer, VectorEnv)
    return layer.single_observation_space if is_vector else layer.observation_space


def _shapes(space: Space[Any]) -> list[Any]:
    return [(path, leaf.shape) for path, leaf in leaves(space, "observation")]


def _unchanged(observation: Any) -> Any:
    return observation


def _refuse(layer: Any, obstacle: str) -> NoReturn:
    raise GameError(
        f"{type(layer).__name__} normalises observations by running statistics, which a model "
        f"cannot take along, and {obstacle}. Remove that normalisation, and set normalize: true in "
        "network_settings. If the statistics are fixed, set its update_running_mean to False."
    )


def _warn_of_rewards(name: str) -> None:
    logger.warning(
        "%s rescales rewards by running statistics, which are not saved. Charts, scores and "
        "lessons see the rescaled rewards, so they cannot be compared with the game's own, or "
        "with those of a resumed run. Remove it to see the real ones.",
        name,
    )
