"""Matching a game's sensors with a checkpoint's, after some were renamed or reordered.

Unity sorts sensors by name, so renaming one can move it.
"""

import logging
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tiltyard.runs.checkpoints import Checkpoint, Misfit, Saved
from tiltyard.specs import BehaviorSpec, SensorSpec

logger = logging.getLogger(__name__)

_NUMBERED = re.compile(r"(normalizers|images|embeddings)\.(\d+)\.")
# The layers that read the sensors' encodings, side by side. `owner` holds their `senses`.
_READER = re.compile(
    r"(?P<owner>.*body\.)(layers\.0|hyper\.generator\.0)\.weight"
    r"|(?P<group>.*)(observer\.0|doer\.0|senses\.entities\.own\.0)\.weight"
)
_GENERATED = re.compile(r"(.*body\.)hyper\.generator\.5\.(weight|bias)")


def with_sensors_matched(checkpoint: Checkpoint, spec: BehaviorSpec) -> Checkpoint:
    """The checkpoint with its sensors in the order of `spec`. Other misfits stay as they are."""
    old, new = checkpoint.spec.sensors, spec.sensors
    if sorted(map(_shape, old)) != sorted(map(_shape, new)):
        return checkpoint
    order = _match(checkpoint, new)
    for index, sensor in zip(order, new, strict=True):
        if old[index].name != sensor.name:
            logger.info("The sensor %r is taken to be the former %r.", sensor.name, old[index].name)
    if order == sorted(order):
        return checkpoint
    rewrite = _Reordering(old, order).state
    progress = dict(checkpoint.progress)
    if self_play := progress.get("self_play"):
        snapshots = [(rewrite(weights), rating) for weights, rating in self_play["snapshots"]]
        progress["self_play"] = self_play | {"snapshots": snapshots}
    reordered = replace(checkpoint.spec, sensors=tuple(old[index] for index in order))
    return replace(checkpoint, spec=reordered, parts=rewrite(checkpoint.parts), progress=progress)


def with_scales_of(saved: Saved, spec: BehaviorSpec) -> BehaviorSpec:
    """`spec`, with its sensors read as they were for the saved weights.

    Those from ML-Agents have no scales, and normalise only as their settings say.
    """

    def as_saved(sensor: SensorSpec) -> SensorSpec:
        if not isinstance(saved, Checkpoint):
            return replace(sensor, scale=1.0, normalize=False)
        alike = [each for each in saved.spec.sensors if each.shape == sensor.shape]
        namesakes = [
            x for x in saved.spec.sensors if (x.name, x.kind) == (sensor.name, sensor.kind)
        ]
        same = [each for each in namesakes if each in alike]
        if not (old := next(iter(same + alike + namesakes), None)):
            return sensor
        if sensor.normalize and not old.normalize:
            logger.warning(
                "The weights in %s do not expect %r to be normalised by the model. If Tiltyard "
                "0.1.0 trained them behind a normalising wrapper, they play badly: train afresh.",
                *(saved.path, sensor.name),
            )
        # A stack that went unnoticed before must not be taken for frames that were added.
        stack = 1 if same and old.stack == 1 and old.kind == "image" else sensor.stack
        return replace(sensor, scale=old.scale, normalize=old.normalize, stack=stack)

    return replace(spec, sensors=tuple(map(as_saved, spec.sensors)))


def _shape(sensor: SensorSpec) -> tuple[int, ...]:
    """The number of entities is free to change."""
    return (0, *sensor.shape[1:]) if sensor.kind == "entities" else sensor.shape


def _match(checkpoint: Checkpoint, new: Sequence[SensorSpec]) -> list[int]:
    """For each new sensor, the index of the old one: by name, or as the only one left that fits."""
    left = dict(enumerate(checkpoint.spec.sensors))
    found: dict[int, int] = {}

    def candidates(sensor: SensorSpec, key: Callable[[SensorSpec], Hashable]) -> list[int]:
        return [index for index, each in left.items() if key(each) == key(sensor)]

    for position, sensor in enumerate(new):
        if namesakes := candidates(sensor, lambda each: (each.name, _shape(each))):
            del left[found.setdefault(position, namesakes[0])]
    for position, sensor in enumerate(new):
        if position not in found:
            fitting = candidates(sensor, _shape)
            resized = candidates(sensor, lambda each: each.name)
            if (len(fitting) > 1 or resized) and all(sensor.shape):
                names = " or ".join(repr(left[index].name) for index in {*fitting, *resized})
                reason = (
                    f"its sensor {sensor.name!r} of {list(sensor.shape)} could be the former "
                    f"{names}"
                )
                raise Misfit(checkpoint.path, checkpoint.behavior, reason)
            del left[found.setdefault(position, fitting[0])]
    return [found[position] for position in range(len(new))]


class _Reordering:
    """Rewrites the state of networks, and of optimisers, whose moments have the same keys."""

    def __init__(self, sensors: Sequence[SensorSpec], order: list[int]) -> None:
        self._sensors, self._order = sensors, order
        sets = [index for index in order if sensors[index].kind == "entities"]
        self._numbers = {
            "normalizers": order,
            "images": order,
            "embeddings": [sorted(sets).index(index) for index in sets],
        }

    def state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        return {
            _NUMBERED.sub(self._renumbered, key): self._value(key, value, state)
            for key, value in state.items()
        }

    def _renumbered(self, match: re.Match[str]) -> str:
        return f"{match[1]}.{self._numbers[match[1]].index(int(match[2]))}."

    def _value(self, key: str, value: Any, state: Mapping[str, Any]) -> Any:
        if isinstance(value, Mapping):
            return self.state(value)
        if reader := _READER.fullmatch(key):
            owner = reader["owner"] or reader["group"]
            return value[:, self._columns(owner, state, value.shape[1], "generator" in key)]
        # With no dense layer before it, a hypernetwork generates the layer that reads them.
        if (last := _GENERATED.fullmatch(key)) and f"{last[1]}layers.0.weight" not in state:
            by_input = value.unflatten(0, (-1, len(state[f"{last[1]}hyper.bias"])))
            return by_input[self._columns(last[1], state, len(by_input), False)].flatten(0, 1)
        return value

    def _columns(self, owner: str, state: Mapping[str, Any], count: int, goals: bool) -> Tensor:
        """Where each input of a layer was. Any beyond the sensors' encodings stay in place."""
        widths = []
        for index, sensor in enumerate(self._sensors):
            if sensor.kind == "entities" or (goals and not sensor.is_goal):
                widths.append(0)
            elif sensor.kind == "image":
                widths.append(len(state[f"{owner}senses.images.{index}.dense.0.bias"]))
            else:
                widths.append(sensor.shape[0])
        *blocks, rest = torch.arange(count).split_with_sizes([*widths, count - sum(widths)])
        return torch.cat([*(blocks[index] for index in self._order), rest])
