"""Keeps the game's NaN and infinity out of training, where one would spread to every weight."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import PLAYER_SHIFT, Actions, Steps
from tiltyard.errors import GameError
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

# Each incident adds to a debt, and each sound episode pays one off: so a run stops only if more
# than about one episode in ten is spoiled, and not for a short burst.
_DEBT_PER_INCIDENT, _MOST_DEBT = 10, 100
_LONGEST_ABSENCE = 1000  # decisions, for games whose episodes never end
_WARNINGS = frozenset([1, 2, 3, *(10**power for power in range(1, 10))])


class NanFilter:
    """An agent that sends such a value sits out the rest of its episode, acting at random."""

    def __init__(self, behavior: str, spec: BehaviorSpec, *, strict: bool) -> None:
        self._behavior, self._spec, self._strict = behavior, spec, strict
        self._absent: dict[int, int] = {}  # by agent: decisions until it is let back
        self._incidents = self._debt = 0
        self._random = np.random.default_rng(0)

    def is_clear(self, steps: Steps) -> bool:
        """Whether all rows can be used, as they nearly always can. If not, call `admit`."""
        if self._absent or not all(np.isfinite(values).all() for values in _floats(steps)):
            return False
        self._debt = max(self._debt - steps.ended, 0)
        return True

    def admit(self, steps: Steps) -> tuple[NDArray[np.int64], set[int]]:
        """The rows that can be used, and the agents whose episodes are cut short here."""
        spoiled = np.zeros(len(steps), np.bool_)
        for values in _floats(steps):
            spoiled |= ~np.isfinite(values).reshape(len(steps), -1).all(axis=1)
        admitted, cut, first = ~spoiled, set(), None
        has_ended = set(steps.agent_id[: steps.ended].tolist())
        for row in np.flatnonzero(spoiled | np.isin(steps.agent_id, list(self._absent))).tolist():
            agent, is_last = int(steps.agent_id[row]), row < steps.ended
            if agent in self._absent:
                admitted[row] = False
                self._absent[agent] -= 1
                if is_last or not self._absent[agent]:
                    del self._absent[agent]
            elif spoiled[row]:
                first = row if first is None else first
                if is_last or agent not in has_ended:  # else this row only opens an episode
                    cut.add(agent)
                if not is_last:
                    self._absent[agent] = _LONGEST_ABSENCE
        self._debt = max(self._debt - int(admitted[: steps.ended].sum()), 0)
        if first is not None:
            self._report(steps, first)
        return np.flatnonzero(admitted), cut

    def complete(self, steps: Steps, rows: NDArray[np.int64], answer: Actions | None) -> Actions:
        """Given the answer to the admitted rows, one for all that wait."""
        spec = self._spec.actions
        actions = Actions(*spec.sample(steps.choosable(spec), self._random))
        if answer:
            waiting = rows[rows >= steps.ended] - steps.ended
            actions.continuous[waiting] = answer.continuous
            actions.discrete[waiting] = answer.discrete
        return actions

    def forget(self, player: int | None) -> None:
        """One player's agents, or all, have vanished."""
        for agent in [each for each in self._absent if player in (None, each >> PLAYER_SHIFT)]:
            del self._absent[agent]

    def _report(self, steps: Steps, row: int) -> None:
        self._incidents += 1
        self._debt += _DEBT_PER_INCIDENT
        player, agent = divmod(int(steps.agent_id[row]), 1 << PLAYER_SHIFT)
        what = (
            f"Agent {agent} of {self._behavior!r} (player {player}) sent {self._fault(steps, row)}."
        )
        if self._strict or self._debt >= _MOST_DEBT:
            again = "" if self._strict else f" That makes {self._incidents} times, and too often."
            raise GameError(f"{what}{again} Look for a division by zero there, then --resume.")
        if self._incidents in _WARNINGS:
            again = f" That makes {self._incidents} times." if self._incidents > 1 else ""
            logger.warning("%s The rest of its episode is left out.%s", what, again)

    def _fault(self, steps: Steps, row: int) -> str:
        for sensor, values in zip(self._spec.sensors, steps.observations, strict=True):
            if len(places := np.argwhere(~np.isfinite(values[row]))):
                index = places[0].tolist()
                return f"{values[row, *index]} in sensor {sensor.name!r} at {index}"
        if steps.group_reward is not None and np.isfinite(steps.reward[row]):
            return f"{steps.group_reward[row]} in its group reward"
        return f"{steps.reward[row]} in its reward"


def _floats(steps: Steps) -> list[NDArray[Any]]:
    columns = steps.reward, steps.group_reward, *steps.observations
    return [values for values in columns if values is not None and values.dtype != np.uint8]
