"""One behavior of a game: its agents' reports become `Steps`, and `Actions` their moves."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.gymnasium.actions import ActionCodec
from tiltyard.envs.gymnasium.observations import ObservationCodec
from tiltyard.envs.pettingzoo.matches import Report
from tiltyard.specs import BehaviorSpec

MASK = "action_mask"


class Seat(NamedTuple):
    """One agent of one copy of the game."""

    copy: int
    agent_id: int
    team: int
    group_id: int
    pays_group: bool


Row = tuple[Seat, Report]


class Behavior:
    def __init__(self, observed: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
        self._observes_mask = False
        if isinstance(observed, spaces.Dict) and MASK in observed.spaces:
            self._observes_mask = True
            observed = spaces.Dict([part for part in observed.spaces.items() if part[0] != MASK])
        self._observations = ObservationCodec(observed)
        self._actions = ActionCodec(actions)
        self.spec = BehaviorSpec(self._observations.sensors, self._actions.spec)
        self._waiting: Sequence[Row] = ()

    def read(self, rows: Sequence[Row]) -> Steps:
        ends = [row for row in rows if row[1].ended]
        self._waiting = [row for row in rows if not row[1].ended]
        seats, reports = zip(*ends, *self._waiting, strict=True)
        _, agent_id, team, group_id, pays_group = np.array(seats, np.int64).T.copy()
        pay = np.array([report.reward for report in reports], np.float32).reshape(len(rows))
        return Steps(
            len(ends),
            agent_id,
            self._observations.encode([report.observation for report in reports]),
            np.where(pays_group, np.float32(0), pay),
            np.array([report.terminated for report in reports], np.bool_),
            self._actions.encode_masks([self._mask(report) for report in reports]),
            team,
            group_id,
            np.where(pays_group, pay, np.float32(0)),
        )

    def write(self, actions: Actions) -> Iterator[tuple[int, Hashable, Any]]:
        """The answer to the last `read`: a copy of the game, an agent in it, and its action."""
        moves = self._actions.decode(actions)
        for (seat, report), move in zip(self._waiting, moves, strict=True):
            yield seat.copy, report.agent, move

    def _mask(self, report: Report) -> Any:
        if report.ended:
            return None  # A finished game tends to forbid everything.
        return report.observation[MASK] if self._observes_mask else report.info.get(MASK)
