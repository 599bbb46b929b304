"""When a failed player gets another chance, and what to say when it does not."""

from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.unity.session import Phase

ADVICE = {
    Phase.LAUNCH: (
        "Check that the build runs by itself and that its first scene has an agent whose Behavior "
        "Type is Default. Without a display, add --no-graphics. If it is slow to start, raise "
        "--timeout-wait."
    ),
    Phase.CONNECTION: "Check that the game uses com.unity.ml-agents 2.0 or later, unmodified.",
    Phase.FIRST_DECISION: (
        "It connected, but no agent got as far as a decision. Give each agent a Decision "
        "Requester, or call RequestDecision, and set its Behavior Type to Default."
    ),
    Phase.STEP: (
        "Look for an exception in the game's log. If steps are just slow, raise --timeout-wait. "
        "--max-lifetime-restarts and --restarts-rate-limit-n allow more restarts."
    ),
}


class RestartAllowance:
    """One player's limits: so many restarts in all, and so many in any period. -1 is no limit."""

    def __init__(self, settings: EnvSettings) -> None:
        self._settings = settings
        self._count = 0
        self._recent: list[float] = []

    def spend(self, now: float) -> bool:
        """Count a restart, if one is left."""
        settings = self._settings
        period = settings.restarts_rate_limit_period_s
        self._recent = [time for time in self._recent if now - time < period]
        if 0 <= settings.max_lifetime_restarts <= self._count:
            return False
        if 0 <= settings.restarts_rate_limit_n <= len(self._recent):
            return False
        self._count += 1
        self._recent.append(now)
        return True
