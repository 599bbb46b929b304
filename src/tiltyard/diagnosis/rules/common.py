"""What several rules ask of the evidence, and how they word it."""

import math
from collections.abc import Sequence

from tiltyard.diagnosis.evidence import Evidence, Window

_ERRORS = 3.0  # standard errors by which two scores must differ
_PATIENCE, _LEAST_PATIENCE = 100_000, 10_000  # steps


def beats(better: Window, worse: Window) -> bool:
    margin = _ERRORS * math.hypot(better.error, worse.error) + 1e-6 * abs(worse.score)
    return better.score - worse.score > margin


def has_gained(evidence: Evidence) -> bool:
    """Whether it plays better than at random, as far as anything shows."""
    if evidence.starts_trained or not evidence.is_first_lesson:
        return True
    return any(beats(each, evidence.windows[0]) for each in evidence.windows[1:])


def has_had_time(evidence: Evidence, steps: int) -> bool:
    """Whether so many steps should have shown some learning."""
    if evidence.is_finished:
        return steps >= _LEAST_PATIENCE
    return steps >= min(max(evidence.budget // 2, 2 * _LEAST_PATIENCE), _PATIENCE)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def listed(noun: str, indices: Sequence[int]) -> str:
    """As in "value 3" or "values 0 to 2 and 7"."""
    spans: list[list[int]] = []
    for index in indices:
        if spans and index == spans[-1][-1] + 1:
            spans[-1].append(index)
        else:
            spans.append([index])
    words = [
        word
        for span in spans
        for word in ([f"{span[0]} to {span[-1]}"] if len(span) > 2 else map(str, span))
    ]
    *most, last = words if len(words) <= 6 else [*words[:5], "others"]
    return f"{noun}{'s' * (len(indices) > 1)} {', '.join(most)}{' and ' * bool(most)}{last}"
