"""Settings that change as training goes on."""

from functools import partial


def _scheduled(schedule: str, start: float, progress: float, *, floor: float) -> float:
    """A linear schedule falls to `floor` as progress goes from 0 to 1. It never rises to it."""
    if schedule == "constant" or start <= floor:
        return start
    return floor + (start - floor) * (1 - min(progress, 1.0))


learning_rate = partial(_scheduled, floor=1e-10)
beta = partial(_scheduled, floor=1e-5)
epsilon = partial(_scheduled, floor=0.1)
