"""Carrying an image's scale, such as that of a board of small codes, over Unity's protocol.

The protocol has no field for it. So the player sends the floats that a network should see, which
suits any trainer, and says in the sensor's name what they were. Tiltyard's trainer turns them back,
so that a model is the same whether it met the game directly or through the player.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Steps
from tiltyard.specs import BehaviorSpec, SensorSpec

_MARKED = re.compile(r"(.*) \((uint8|float32) scaled by ([1-9]\.\d{16}e[-+][0-2]\d)\)")


def sent_spec(spec: BehaviorSpec) -> BehaviorSpec:
    def sent(sensor: SensorSpec) -> SensorSpec:
        name = f"{sensor.name} ({sensor.dtype} scaled by {sensor.scale:.16e})"
        return replace(sensor, name=name, dtype="float32", scale=1.0)

    return replace(spec, sensors=tuple(x if x.scale == 1 else sent(x) for x in spec.sensors))


def original_spec(spec: BehaviorSpec) -> BehaviorSpec:
    def original(sensor: SensorSpec) -> SensorSpec:
        if sensor.kind != "image" or not (mark := _MARKED.fullmatch(sensor.name)):
            return sensor
        dtype: Any = mark[2]
        return replace(sensor, name=mark[1], dtype=dtype, scale=float(mark[3]))

    return replace(spec, sensors=tuple(map(original, spec.sensors)))


def sent_steps(steps: Steps, original: BehaviorSpec) -> Steps:
    pairs = zip(steps.observations, original.sensors, strict=True)
    sent = (values if each.scale == 1 else values * _factor(each) for values, each in pairs)
    return replace(steps, observations=tuple(sent))


def original_steps(steps: Steps, original: BehaviorSpec) -> Steps:
    if all(each.scale == 1 for each in original.sensors):
        return steps
    pairs = zip(steps.observations, original.sensors, strict=True)
    return replace(
        steps, observations=tuple(x if s.scale == 1 else _unscaled(x, s) for x, s in pairs)
    )


def _unscaled(values: NDArray[Any], sensor: SensorSpec) -> NDArray[Any]:
    values = values / _factor(sensor)
    return np.asarray(values.round() if sensor.dtype == "uint8" else values, sensor.dtype)


def _factor(sensor: SensorSpec) -> np.float32:
    return np.float32(sensor.scale / (255 if sensor.dtype == "uint8" else 1))
