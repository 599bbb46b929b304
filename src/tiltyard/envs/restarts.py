"""The limits on restarting a game's players, workers or collectors."""

import logging
import time
from collections import defaultdict

from tiltyard.config.sections.settings import EnvSettings
from tiltyard.errors import GameError

logger = logging.getLogger(__name__)

RESTART_STRIDE = 1_000_003  # between a process's seeds, or it would meet the same fault again


class Restarts:
    """Limits those of each process, both in total and within any period. -1 is no limit."""

    def __init__(self, settings: EnvSettings) -> None:
        self._settings = settings
        self._times: defaultdict[int, list[float]] = defaultdict(list)  # by the process's index

    def count(self, index: int) -> int:
        return len(self._times[index])

    def allow(self, index: int, failure: str, *, has_worked: bool) -> bool:
        """Count and announce one. A game that has never worked would only fail in the same way."""
        settings, now, times = self._settings, time.monotonic(), self._times[index]
        recent = sum(now - each < settings.restarts_rate_limit_period_s for each in times)
        if (
            not has_worked
            or 0 <= settings.max_lifetime_restarts <= len(times)
            or 0 <= settings.restarts_rate_limit_n <= recent
        ):
            return False
        times.append(now)
        logger.warning("%s Restarting it.", failure)
        return True

    def require(self, index: int, failure: str, flag: str, *, has_worked: bool) -> None:
        """Allow one, or else end the run. `flag` sets the number of such processes."""
        if not self.allow(index, failure, has_worked=has_worked):
            raise GameError(
                f"{failure} Any traceback above shows the cause. If there is none, and steps are "
                "just slow, raise --timeout-wait. "
                "--max-lifetime-restarts and --restarts-rate-limit-n allow more restarts, and "
                f"{flag} 0 runs the game from the trainer's own process."
            )
