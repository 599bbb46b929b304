"""What an agent observed and earned in training.

The agent's play in the game under test says what is usual there, unless it runs into a bug itself.
Its training, in an earlier build, then tells the two apart.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tiltyard.diagnosis.evidence import Evidence, read_evidence
from tiltyard.errors import RunError
from tiltyard.playtesting.observed import Array, Observed
from tiltyard.runs.folder import RunFolder

_FEWEST_WINDOWS = 3
_DEVIATIONS = 4  # above their mean, for the most that episodes earned


class Precedent(NamedTuple):
    """Infinity stands for what is not known."""

    peak: Array  # the largest size of each value
    width: Array  # of its range
    reward: float = math.inf  # about the most in an episode
    length: float = math.inf  # of the latest episodes


def evidence_of(run: RunFolder | None) -> list[Evidence]:
    with suppress(RunError):  # as in a run of ML-Agents
        return read_evidence(run) if run else []
    return []


def precedent(behavior: str, observed: Observed, evidence: Sequence[Evidence]) -> Precedent:
    peak, width = np.full((2, len(observed.names)), np.inf)
    own = next((each for each in evidence if each.behavior == behavior or len(evidence) == 1), None)
    if own is None or len(own.windows) < _FEWEST_WINDOWS:
        return Precedent(peak, width)
    for index, sensor in enumerate(own.sensors):
        if sensor.kind == "vector" and len(sensor.low) == sum(columns := observed.sensor == index):
            ends = np.array([sensor.low, sensor.high])
            peak[columns], width[columns] = abs(ends).max(axis=0), ends[1] - ends[0]
    if own.plays_itself or len(evidence) > 1:  # it earns more against poor opponents
        return Precedent(peak, width)
    highs = (x.score + _DEVIATIONS * x.error * math.sqrt(x.episodes) for x in own.windows)
    return Precedent(peak, width, max(*highs, own.rewards.high), own.windows[-1].length)
