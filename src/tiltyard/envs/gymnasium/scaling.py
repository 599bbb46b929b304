"""Scaling images by the values that they really hold, which their spaces often overstate.

MiniGrid declares bytes up to 255, like a picture, and holds codes up to 10.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Tick
from tiltyard.specs import BehaviorSpec, SensorSpec

logger = logging.getLogger(__name__)

LARGEST_CODE = 31  # a picture is brighter than this somewhere, and a network copes with this much
PROBE_TICKS = 50


def is_picture(values: NDArray[Any]) -> bool:
    """Whether these are sure to need no scale."""
    return bool(values.dtype == np.uint8 and values.max() > LARGEST_CODE)


def with_scales(
    specs: Mapping[str, BehaviorSpec], unsure: Mapping[str, Sequence[int]], ticks: Iterable[Tick]
) -> dict[str, BehaviorSpec]:
    """`unsure` has each behavior's sensors to measure. It reads no more ticks than it needs."""
    peaks = {(name, index): 0.0 for name, indices in unsure.items() for index in indices}
    for tick in islice(ticks, PROBE_TICKS):
        for name, index in peaks:
            if name in tick.steps:
                values = np.abs(tick.steps[name].observations[index])
                peak = float(values.max(initial=0, where=np.isfinite(values)))
                peaks[name, index] = max(peaks[name, index], peak)
        if all(peak > LARGEST_CODE for peak in peaks.values()):
            break
    scaled = {}
    for name, spec in specs.items():
        sensors = (_scaled(each, peaks.get((name, i))) for i, each in enumerate(spec.sensors))
        scaled[name] = replace(spec, sensors=tuple(sensors))
    return scaled


def _scaled(sensor: SensorSpec, peak: float | None) -> SensorSpec:
    if peak is None:
        return sensor
    if sensor.dtype != "uint8":
        return replace(sensor, scale=1 / peak) if peak > LARGEST_CODE else sensor
    if peak == 0:
        logger.warning(
            "The image %r was all 0 in the first %d steps, so it is taken for a picture and "
            "divided by 255. If it holds small codes or fractions, give its Box their real dtype "
            "and upper bound. If it is a picture, the game may need render_mode=rgb_array.",
            *(sensor.name, PROBE_TICKS),
        )
    return replace(sensor, scale=255.0) if 0 < peak <= LARGEST_CODE else sensor
