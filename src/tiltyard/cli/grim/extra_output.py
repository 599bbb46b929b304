"""What grimwrapper adds to a run's output."""

import logging
import math
import time
from collections.abc import Callable, Sequence

from tiltyard.config.sections.settings import Settings
from tiltyard.training.results import BehaviorResult

logger = logging.getLogger(__name__)


class ExtraOutput:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        self.results: Sequence[BehaviorResult] = ()
        self._settings, self._clock, self._started = settings, clock, clock()
        # When each behavior appeared, and at what step. Neither the wait for the game nor the
        # steps from before a resume say anything about speed.
        self._first_seen: dict[str, tuple[float, int]] = {}

    def on_progress(self, results: Sequence[BehaviorResult]) -> None:
        now, before = self._clock(), {each.name: self._summaries(each) for each in self.results}
        self.results = results
        for each in results:
            self._first_seen.setdefault(each.name, (now, each.steps))
        is_due = any(self._summaries(each) > before.get(each.name, math.inf) for each in results)
        if is_due and not self._settings.checkpoint_settings.inference:
            logger.info("Estimated time remaining: %s", spelt_out(self._seconds_left(now)))

    def close(self, status: int, *, is_finished: bool) -> None:
        run_id, seconds = self._settings.checkpoint_settings.run_id, self._clock() - self._started
        logger.info("Run %s ended after %s.", run_id, spelt_out(seconds))
        if status:
            logger.warning("It failed, with exit code %d.", status)
        else:
            logger.info("It completed successfully." if is_finished else "It was stopped early.")
        for each in self.results:
            reward = "none" if each.mean_reward is None else f"{each.mean_reward:.3f}"
            whose = f" ({each.name})" if len(self.results) > 1 else ""
            logger.info("Final Mean Reward: %s%s", reward, whose)

    def _summaries(self, result: BehaviorResult) -> int:
        return result.steps // self._settings.behavior(result.name).summary_freq

    def _seconds_left(self, now: float) -> float:
        """Estimate the time until the slowest behavior is done, or until the time limit."""
        longest = 0.0
        for each in self.results:
            then, first_step = self._first_seen[each.name]
            if each.max_steps is not None and each.steps > first_step:
                pace = (now - then) / (each.steps - first_step)
                longest = max(longest, pace * (each.max_steps - each.steps))
        limit = self._settings.checkpoint_settings.time_limit or math.inf
        began = min(then for then, _ in self._first_seen.values())
        return max(min(longest, began + limit - now), 0)


def spelt_out(seconds: float) -> str:
    """A duration in words, always plural, as the scripts that read grimwrapper's lines expect."""
    rest, parts = round(seconds), []
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        count, rest = divmod(rest, size)
        if count:
            parts.append(f"{count} {unit}")
    return ", ".join(parts) or "0 seconds"
