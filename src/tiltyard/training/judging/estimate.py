"""A mean score, and how sure it is."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from tiltyard.runs.reporting.estimates import standard_error

STANDARD_ERRORS = 2.0  # that make a difference clear


class Estimate(NamedTuple):
    """Higher is better here, whatever the objective."""

    mean: float
    error: float  # the standard error of that mean

    @classmethod
    def of(cls, scores: Sequence[float]) -> "Estimate":
        """From two or more."""
        return cls(fmean(scores), standard_error(scores))

    @property
    def floor(self) -> float:
        """The least that the true mean is likely to be."""
        return self.mean - STANDARD_ERRORS * self.error

    def beats(self, other: "Estimate", by: float = 0.0) -> bool:
        """Clearly, and by more than that much."""
        noise = STANDARD_ERRORS * math.hypot(self.error, other.error)
        return self.mean - other.mean > max(noise, by)
