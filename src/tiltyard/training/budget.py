"""How near a behavior is to the end of its training, and when a run with no budget should end."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean, stdev
from typing import Any

from tiltyard.config.sections.auto import BY_THE_CLOCK
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.runs.reporting.estimates import standard_error

_LEAST_EPISODES = 20  # in a window, which also spans a tenth of the steps so far
_LEAST_GAIN = 0.02  # of all that has been gained
_PATIENCE = {False: 100_000, True: 15_000}  # at least, by whether the learner is off-policy
_SEARCH = 10  # times that patience, while nothing has been gained at all
_UNEVEN = 0.25  # of all that has been gained: the spread of scores in a game that is not mastered
_PERSISTENCE = 3  # times the patience, while that is so
_EVEN_WAIT = 0.5  # of the steps that the gains took. It grows to all of them with the spread
_REFINING = 0.3  # of the steps so far
_ENDLESS = 5_000  # steps of each agent with no episode's end
_STAND_IN = 1_000  # steps whose rewards then count as an episode


@dataclass
class Plateau:
    """Notices when scores have gone about as long without a clear gain as they took to make it."""

    started_at: int = 0
    first: float | None = None  # the mean of the first window
    level: float | None = None  # and of the last that was a clear gain
    gained_at: int = 0
    opened_at: int = 0
    window: list[float] = field(default_factory=list)
    is_resumed: bool = False  # until the next window closes
    is_unconfirmed: bool = False  # the level rests on the last window alone
    spread: float = 0.0  # of the scores in the last window

    @property
    def is_uneven(self) -> bool:
        return self._unevenness > 1

    @property
    def _unevenness(self) -> float:
        return self.spread / (_UNEVEN * ((self.level or 0) - (self.first or 0)) or 1e-30)

    def length(self, step: int, patience: int) -> float:
        """The steps since the last gain, as a share of the wait, which is at least `patience`."""
        wait = (self.gained_at - self.started_at) * min(_EVEN_WAIT * max(self._unevenness, 1), 1)
        return (step - self.gained_at) / max(patience, wait)

    def is_reached(self, step: int, patience: int) -> bool:
        factor = _SEARCH if self.level == self.first else _PERSISTENCE if self.is_uneven else 1
        return self.length(step, factor * patience) >= 1

    def close_window(self, step: int, agents: int) -> bool:
        """If it is long enough."""
        is_long = step - self.opened_at >= (step - self.started_at) // 10
        if len(self.window) < max(_LEAST_EPISODES, agents) or not is_long:
            return False
        mean, self.spread = fmean(self.window), stdev(self.window)
        error = standard_error(self.window)
        self.window, self.opened_at = [], step
        is_gain = True
        if self.first is None or self.level is None:
            self.first = mean
        else:
            is_gain = mean - 2 * error > self.level + _LEAST_GAIN * (self.level - self.first)
            is_gain |= self.is_resumed and mean + 3 * error < self.level  # the game may be harder
            if self.is_unconfirmed or self.is_resumed:  # a lucky window would hide all later gains
                self.first, self.level = min(self.first, mean), min(self.level, mean)
        if is_gain:
            self.level, self.gained_at = mean, step
        self.is_unconfirmed, self.is_resumed = is_gain, False
        return True


class Budget:
    """`time_used` gives the share of the run's time limit that has passed."""

    def __init__(self, settings: BehaviorSettings, time_used: Callable[[], float]) -> None:
        self._time_used = time_used
        self.set_method(settings)
        self.plateau = Plateau()
        self._has_episodes = False
        self._earned, self._steps = 0.0, 0  # towards the next stand-in for an episode
        self._refined = 0, 0.0  # the step at which the plan last changed, and its refinement then
        self.plan_for(settings)

    def set_method(self, settings: BehaviorSettings) -> None:
        self.patience = _PATIENCE[settings.hyperparameters.off_policy]

    def plan_for(self, settings: BehaviorSettings) -> None:
        self.is_open, self._max_steps = settings.is_open("max_steps"), max(settings.max_steps, 1)
        self._refining: tuple[int, int] | None = None  # from which step, and until which

    @property
    def last_step(self) -> int | None:
        """None while it waits for a plateau, or for the clock alone."""
        if self._refining:
            return self._refining[1]
        return None if self.is_open or self._max_steps == BY_THE_CLOCK else self._max_steps

    def lesson_progress(self, step: int) -> float:
        """The share of the budget that is spent. With none, a plateau ends the present lesson."""
        if self._max_steps == BY_THE_CLOCK:
            return self._time_used()
        if self.is_open and self.plateau.is_reached(step, self.patience):
            return 1.0
        return step / self._max_steps

    def anneal(self, step: int) -> float:
        """0 while the learner explores, then rising to 1 at the end of its training."""
        share = 2 * max(step / self._max_steps, self._time_used()) - 1
        if self._refining:
            start, end = self._refining
            share = max(share, (step - start) / (end - start))
        since, refined = self._refined
        returning = refined - (step - since) / max(_REFINING * since, 1)
        return min(max(share, returning, 0.0), 1.0)

    def carry_on(self, step: int, anneal: float) -> None:
        """Under a new plan a refined policy goes back to exploring slowly, and keeps its skill."""
        self._refined = step, anneal

    @property
    def is_ending(self) -> bool:
        """Whether it has reached a plateau."""
        return self._refining is not None

    def is_spent(self, step: int) -> bool:
        return self._refining is not None and step >= self._refining[1]

    def see_scores(self, scores: Sequence[float]) -> None:
        """Higher must be better."""
        if scores and not self._refining:
            if not self._has_episodes:
                self._has_episodes, self.plateau = True, Plateau(self.plateau.started_at)
            self.plateau.window += scores

    def see_rewards(self, total: float, steps: int, age: float) -> None:
        """So that a game whose episodes never end has scores too. `age` is steps per agent."""
        if age > _ENDLESS and not self._has_episodes:
            self._earned, self._steps = self._earned + total, self._steps + steps
            if self._steps >= _STAND_IN:
                self.plateau.window.append(self._earned / self._steps)
                self._earned, self._steps = 0.0, 0

    def close_window(self, step: int, agents: int) -> bool:
        return not self._refining and self.plateau.close_window(step, agents)

    def wait_again(self, step: int) -> None:
        """Something new is being tried, which gets the whole of the patience."""
        self.plateau.gained_at = step

    def plan_end(self, step: int) -> int | None:
        """If the score has just stopped improving, the step at which training will end."""
        if not (self.is_open and self.plateau.is_reached(step, self.patience)):
            return None
        self._refining = step, step + math.ceil(_REFINING * step)
        return self._refining[1]

    def restart(self, step: int) -> None:
        """Earlier scores say nothing about those to come."""
        self.plateau, self._refining = Plateau(step, opened_at=step), None
        self._refined = 0, 0.0

    def state_dict(self) -> dict[str, Any]:
        plateau = asdict(replace(self.plateau, window=[]))
        return {"plateau": plateau, "refining": self._refining, "episodes": self._has_episodes}

    def resume(self, state: Mapping[str, Any], step: int) -> None:
        self.plateau, self._refining = Plateau(**state["plateau"]), state["refining"]
        self.plateau.is_resumed = True
        self._has_episodes = state["episodes"]
        if self.is_spent(step):  # so the user asks for more
            self.plateau.gained_at, self._refining = step, None
