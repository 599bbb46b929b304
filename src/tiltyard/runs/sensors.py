"""Matching a game's sensors with a checkpoint's, after some were renamed or reordered.

Unity sorts sensors by name, so renaming one can move it.
"""

import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from tiltyard.runs.checkpoints import Checkpoint, Misfit, Saved
from tiltyard.specs import BehaviorSpec, SensorSpec

logger = logging.getLogger(__name__)


def former_order(checkpoint: Checkpoint, spec: BehaviorSpec) -> list[int] | None:
    """For each sensor, its index in the checkpoint. None if none has moved, or if any misfits."""
    old, new = checkpoint.spec.sensors, spec.sensors
    if sorted(map(_shape, old)) != sorted(map(_shape, new)):
        return None
    order = _match(checkpoint, new)
    for index, sensor in zip(order, new, strict=True):
        if old[index].name != sensor.name:
            logger.info("The sensor %r is taken to be the former %r.", sensor.name, old[index].name)
    return None if order == sorted(order) else order


def standardized(spec: BehaviorSpec) -> BehaviorSpec:
    """`spec`, with its images and entities normalised, which leaves no use for their scales."""
    sensors = (
        replace(x, scale=1.0, normalize=True) if x.kind != "vector" and all(x.shape) else x
        for x in spec.sensors
    )
    return replace(spec, sensors=tuple(sensors))


def with_scales_of(saved: Saved, spec: BehaviorSpec) -> BehaviorSpec:
    """`spec`, with its sensors read as they were for the saved weights.

    Those from ML-Agents have no scales, and normalise only as their settings say.
    """

    def as_saved(sensor: SensorSpec) -> SensorSpec:
        if not isinstance(saved, Checkpoint):
            return replace(sensor, scale=1.0, normalize=False)
        alike = [each for each in saved.spec.sensors if _shape(each) == _shape(sensor)]
        namesakes = [
            x for x in saved.spec.sensors if (x.name, x.kind) == (sensor.name, sensor.kind)
        ]
        same = [each for each in namesakes if each in alike]
        if not (old := next(iter(same + alike + namesakes), None)):
            return sensor
        if sensor.kind == "vector" and sensor.normalize and not old.normalize:
            logger.warning(
                "The weights in %s do not expect %r to be normalised by the model. If Tiltyard "
                "0.1.0 trained them behind a normalising wrapper, they play badly: train afresh.",
                saved.path,
                sensor.name,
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
