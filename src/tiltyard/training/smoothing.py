"""Choosing the cost of action changes under `smooth`, from how the agent moves and scores.

The cost is a Lagrange multiplier with two constraints. It rises while actions change too much, and
falls once they are smooth enough or the score begins to suffer.
"""

import copy
import logging
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.experience.messages import PlayedSteps
from tiltyard.learners.smoothness import Smoothness
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.specs import ActionSpec
from tiltyard.training.judging.estimate import Estimate
from tiltyard.training.play_meter import PlayMeter

if TYPE_CHECKING:
    from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_AIM, _ENOUGH = 0.38, 0.5  # of the changes that the policy would make without smoothing
# The share of each kind of change that the second half of a run leaves, even without smoothing.
_CALMING = {False: (0.8, 0.8), True: (0.8, 0.3)}  # by whether it is `auto`'s
_FIRST_COST, _COSTS = 0.05, (1e-3, 30.0)  # of the usual changes, relative to the rewards' size
_RATE = 0.3  # at which a cost's logarithm moves, in each window
_SLACK = 0.01  # of the score: the unit of a loss, unless a window's standard error is larger
_HARMLESS, _FALL = 1.5, 3.5  # in those units
# A new way to play often stumbles once. A fall that outlasts going back is the game's own doing.
_FALLS_TO_GO_BACK, _FALLS_TO_ACCEPT = 2, 4
_LEAST_STEPS, _LEAST_EPISODES = 1_000, 16  # to measure changes, and a score
_LEAST_CHANGES = 0.02  # below which play is smooth already


@dataclass
class _State:
    """Each list has a figure for discrete actions, and one for continuous ones."""

    is_due: bool = False
    began_trained: bool = False
    steps: int = 0  # since it began
    window_start: int = 0  # in those steps
    first: list[float] = field(default_factory=list)  # the changes when smoothing began
    latest: list[float] = field(default_factory=list)
    is_smooth: bool = False
    costs: list[float] = field(default_factory=lambda: [_FIRST_COST] * 2)
    level: float | None = None  # the score, averaged over a few windows
    best: float = -math.inf  # of those levels, without its luck
    spread: float = 0.0  # of episodes' scores, in windows that did no harm


class Smoothing:
    """A new policy learns as usual for half of its run, since the cost would stop it exploring."""

    def __init__(self, trainer: "Trainer", actions: ActionSpec) -> None:
        given = trainer.settings.hyperparameters
        self.smoothness = Smoothness(given.action_head)
        self._trainer, self._state = trainer, _State()
        self._meter = PlayMeter(actions, self.smoothness.limit)
        self._calming = np.array(_CALMING[given.chooses_settings])
        self._kept: deque[Checkpoint] = deque(maxlen=3)  # from the last windows that did no harm
        self._falls = 0  # windows in a row

    def start_from(self, checkpoint: Checkpoint) -> None:
        if state := checkpoint.progress.get("smoothing"):
            self._state = _State(**state)
        elif checkpoint.is_trained:
            self._state = _State(is_due=True, began_trained=True)

    def go_back_to(self, checkpoint: Checkpoint) -> None:
        """Its changes are those of the weights that play, which may be the ones to ship."""
        if (earlier := _State(**checkpoint.progress.get("smoothing", {}))).latest:
            self._state.latest, self._state.is_smooth = earlier.latest, earlier.is_smooth

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._state)

    def on_steps(self, played: PlayedSteps) -> None:
        self._meter.add(played)

    def start_lessons(self) -> None:
        """Earlier scores say nothing about those to come."""
        self._state.level, self._state.best = None, -math.inf
        self._kept.clear()

    def before_update(self) -> None:
        trainer, state = self._trainer, self._state
        anneal = trainer.budget.anneal(trainer.step)
        # Self-play gains little once its opponent is pinned, so it waits longer.
        state.is_due |= anneal > (0.5 if trainer.self_play else 0)
        if self._meter.steps >= _LEAST_STEPS:
            self._measure(anneal)
        if state.first:
            aim = _AIM * self._usual(anneal)
            # Once play is smooth enough the cost goes at once, before the policy can overshoot.
            need = np.minimum(state.latest / aim, 1) ** 3
            self.smoothness.weights = (need * state.costs / self._usual(0)).tolist()
            self.smoothness.is_rough = bool(need.max() == 1)
            self.smoothness.aims = aim.tolist()

    def rivals(self, others: Iterable[Checkpoint | None]) -> list[Checkpoint | None]:
        """The earlier weights that may be shipped: smooth ones, or else the last to do no harm."""
        if not self._state.first:
            return list(others)
        smooth: list[Checkpoint | None] = [x for x in (*others, *self._kept) if _is_smooth(x)]
        return smooth or list(self._kept)

    def sum_up(self) -> None:
        state, name = self._state, self._trainer.name
        if not state.first:
            logger.warning(
                "%s ended before it began to smooth its play. To do that now, start a short run "
                "with --smooth and --initialize-from.",
                name,
            )
        elif not (state.is_smooth or any(map(_is_smooth, self._kept))):
            logger.warning(
                "%s's action changes went only from %.2f to %.2f. More steps may lower them, "
                "unless its score needs them.",
                *(name, sum(state.first), sum(state.latest)),
            )

    def _usual(self, anneal: float) -> NDArray[np.float64]:
        """The changes that the policy would make without smoothing, a little later in the run."""
        share = 0.0 if self._state.began_trained else min(2 * anneal, 1)
        usual: NDArray[np.float64] = self._state.first * (1 - (1 - self._calming) * share)
        return np.maximum(usual, _LEAST_CHANGES)

    def _measure(self, anneal: float) -> None:
        trainer, state = self._trainer, self._state
        steps, changes = self._meter.steps, self._meter.take_changes()
        trainer.stats.statistics.add("Policy/Action Changes", changes.sum())
        if not state.is_due:
            self._meter.scores.clear()
            return
        state.steps, state.latest = state.steps + steps, changes.tolist()
        if not state.first:
            logger.info("%s begins to smooth its play.", trainer.name)
            state.first = state.latest
            if trainer.self_play:
                trainer.self_play.start_at(trainer.step)
                self._meter.scores.clear()
            self._keep()
        if trainer.self_play:  # against opponents that weaken with it, no loss would show
            trainer.self_play.is_pinned = True
        state.is_smooth = bool((changes <= _ENOUGH * self._usual(1)).all())
        if not _is_smooth(trainer.best):
            trainer.scores.best = None  # so that the next window wins, whatever it scores
        if self._is_window_full():
            self._adapt(Estimate.of(self._meter.scores), changes / (_AIM * self._usual(anneal)))
            self._meter.scores, state.window_start = [], state.steps

    def _is_window_full(self) -> bool:
        """Windows grow, so that the cost settles."""
        state, agents = self._state, len(self._trainer.collector.agents)
        is_long = state.steps - state.window_start >= max(2 * _LEAST_STEPS, state.steps // 10)
        has_episodes = len(self._meter.scores) >= max(_LEAST_EPISODES, agents)
        return is_long and has_episodes and self._meter.is_fair

    def _adapt(self, score: Estimate, excess: NDArray[np.float64]) -> None:
        """`excess` is each kind of change, as a multiple of its aim."""
        state, root = self._state, math.sqrt(len(self._meter.scores))
        # Not the window's own error, since failures raise that and would hide themselves.
        unit = max(_SLACK * abs(state.best), state.spread / root, 1e-9)
        loss = 0.0 if state.level is None else (state.best - score.mean) / unit
        for_changes = 3 * np.log(np.maximum(excess, 0.5))
        # While the score still climbs fast, a loss would not show.
        for_score = 0.5 if loss < -_FALL else np.clip(_HARMLESS - loss, -3, 2)
        step = np.minimum(for_changes, for_score)
        state.costs = (state.costs * np.exp(_RATE * step)).clip(*_COSTS).tolist()

        has_fallen = loss > _FALL and Estimate(state.best, 0).beats(score)
        self._falls = (self._falls + 1) * has_fallen
        if self._falls == _FALLS_TO_GO_BACK and self._kept:
            self._go_back()
        if 0 < self._falls < _FALLS_TO_ACCEPT:
            return
        if has_fallen:
            state.level, state.best, self._falls = None, -math.inf, 0
        if state.level is None:
            state.level, state.spread = score.mean, score.error * root
        state.level += (score.mean - state.level) / 3
        state.best = max(state.best, state.level - score.error / 2)
        if loss <= _HARMLESS:
            state.spread += (score.error * root - state.spread) / 3
            self._keep()

    def _keep(self) -> None:
        self._kept.append(copy.deepcopy(self._trainer.checkpoint()))

    def _go_back(self) -> None:
        """Scores lag, so the last weights that were kept may have begun to fall already."""
        if len(self._kept) > 1:
            self._kept.pop()
        trainer, kept = self._trainer, self._kept[-1]
        message = "Smoothing has lowered %s's score, so it goes back to its weights of step %d."
        logger.info(message, trainer.name, kept.step)
        trainer.go_back_to(kept)


def _is_smooth(checkpoint: Checkpoint | None) -> bool:
    return bool(checkpoint and checkpoint.progress.get("smoothing", {}).get("is_smooth"))
