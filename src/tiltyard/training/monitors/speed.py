"""A behavior's recent steps a second."""

from collections import deque

_SECONDS = 60  # so that several updates fall within it


class Speed:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()

    def at(self, now: float, step: int) -> float | None:
        """None at the first call."""
        samples = self._samples
        samples.append((now, step))
        while len(samples) > 2 and samples[1][0] <= now - _SECONDS:
            samples.popleft()
        then, before = samples[0]
        return (step - before) / (now - then) if now > then else None
