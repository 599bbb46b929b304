"""Puts a checkpoint's weights into networks that may have been built from other settings."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.learners.types import Stateful
from tiltyard.runs.checkpoints import Checkpoint, Misfit
from tiltyard.runs.mlagents.checkpoint import is_dense
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)


def restore(
    parts: Mapping[str, Stateful],
    checkpoint: Checkpoint,
    spec: BehaviorSpec,
    settings: BehaviorSettings,
) -> list[str]:
    """The actor must fit. Any other part that does not starts afresh, and its name is returned.

    So a run can add or drop a reward signal, or move from PPO to POCA, and keep its policy.
    """
    layers = misfits("actor", checkpoint.parts["actor"], parts["actor"].state_dict())
    if reasons := [*layers, *_other_meanings(checkpoint, spec, settings)]:
        raise Misfit(checkpoint.path, checkpoint.behavior, reasons[0])
    signals = [list(each.reward_signals.enabled()) for each in (checkpoint.settings, settings)]
    fresh = []
    for name, part in parts.items():
        saved, current = checkpoint.parts.get(name, {}), part.state_dict()
        if signals[0] != signals[1]:
            saved = _with_heads_matched(saved, current, *signals)
        if any(misfits(name, saved, current)):
            fresh.append(name)
        else:
            part.load_state_dict(saved)
    if fresh:
        logger.warning(
            "The settings have changed since %s was saved, so these start afresh: %s.",
            checkpoint.path,
            ", ".join(fresh),
        )
    return fresh


def _other_meanings(
    checkpoint: Checkpoint, spec: BehaviorSpec, settings: BehaviorSettings
) -> Iterator[str]:
    """Changes that leave every layer the same shape, but make its weights mean something else."""

    def facts(spec: BehaviorSpec, settings: BehaviorSettings) -> dict[str, Any]:
        head = settings.hyperparameters.action_head
        return {
            "action range is": head.action_limit if spec.actions.continuous else None,
            "activation is": settings.network_settings.activation,
            "branches are": list(spec.actions.branches),
            # The number of entities is free to change.
            "sensors are": [list(s.shape[s.kind == "entities" :]) for s in spec.sensors],
        }

    old, new = facts(checkpoint.spec, checkpoint.settings), facts(spec, settings)
    yield from (
        f"its {fact} {old[fact]}, not {new[fact]}" for fact in old if old[fact] != new[fact]
    )


def misfits(name: str, saved: Any, current: Any) -> Iterator[str]:
    if isinstance(current, Mapping) and isinstance(saved, Mapping):
        for key in current:
            if key in saved:
                yield from misfits(f"{name}.{key}", saved[key], current[key])
            else:
                yield f"it has no {name}.{key}"
        yield from (f"it has an extra {name}.{key}" for key in saved if key not in current)
    elif not (is_dense(saved) if isinstance(current, Tensor) else type(saved) is type(current)):
        yield f"its {name} is of the wrong kind"
    elif isinstance(current, Tensor) and saved.shape != current.shape:
        yield f"its {name} is {list(saved.shape)}, not {list(current.shape)}"


def _with_heads_matched(
    saved: Mapping[str, Any], current: Mapping[str, Any], old: list[str], new: list[str]
) -> dict[str, Any]:
    """A critic's heads lie side by side in one layer. Keep those of the signals that remain."""
    matched = dict(saved)
    for key in {"heads.weight", "heads.bias"} & saved.keys() & current.keys():
        if not (is_dense(saved[key]) and saved[key].ndim and len(saved[key]) % len(old) == 0):
            continue
        if len(current[key]) % len(new):  # it has a head that belongs to no signal
            continue
        theirs = saved[key].unflatten(0, (len(old), -1))
        ours = current[key].cpu().clone().unflatten(0, (len(new), -1))
        if theirs.shape[1:] == ours.shape[1:]:
            for signal in set(old) & set(new):
                ours[new.index(signal)] = theirs[old.index(signal)]
            matched[key] = ours.flatten(0, 1)
    return matched
