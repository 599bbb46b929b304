"""The one interface between training and every kind of game."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.parameters import Sampler
from tiltyard.specs import ActionSpec, BehaviorSpec

# Agent and group ids are unique across players: the player's index sits above this many bits.
PLAYER_SHIFT = 32

Who = set[int] | int | None  # some agents by their ids, all of one player's, or all


@dataclass(slots=True)
class Steps:
    """What the agents of one behavior report, one row each. The receiver may keep the arrays.

    The first `ended` rows close an episode and hold its last observation. Each later row waits
    for an action. An id appears at most once in each part, so an agent can end one episode and
    open the next in the same `Steps`.
    """

    ended: int
    agent_id: NDArray[np.int64]  # [rows]
    observations: tuple[NDArray[Any], ...]  # [rows, *shape] for each sensor
    reward: NDArray[np.float32]  # [rows] earned since the agent's previous row
    # [rows] True where the episode really finished. An ended row without it was truncated.
    terminated: NDArray[np.bool_]
    # [rows, sum of branches] True where the choice is allowed. None allows everything.
    action_mask: NDArray[np.bool_] | None = None
    team: NDArray[np.int64] | None = None  # [rows] None puts everyone in team 0
    group_id: NDArray[np.int64] | None = None  # [rows] 0, or None, for no group
    group_reward: NDArray[np.float32] | None = None  # [rows] given whenever group_id is

    def __len__(self) -> int:
        return len(self.agent_id)

    @property
    def total_reward(self) -> NDArray[np.float32]:
        """Each agent's own, and its group's."""
        return self.reward if self.group_reward is None else self.reward + self.group_reward

    @property
    def teams(self) -> NDArray[np.int64]:
        """Each row's, whether or not the game has teams."""
        return np.zeros(len(self), np.int64) if self.team is None else self.team

    def take(self, rows: NDArray[np.int64], *, ended: int | None = None) -> "Steps":
        """Copy some rows. Give them in ascending order, or ended rows first with their count."""
        optional = self.action_mask, self.team, self.group_id, self.group_reward
        columns: list[Any] = [None if column is None else column[rows] for column in optional]
        return Steps(
            int(rows.searchsorted(self.ended)) if ended is None else ended,
            self.agent_id[rows],
            tuple(sensor[rows] for sensor in self.observations),
            self.reward[rows],
            self.terminated[rows],
            *columns,
        )

    def choosable(self, spec: ActionSpec) -> NDArray[np.bool_]:
        """The waiting rows' action mask, whether or not the game sent one."""
        return spec.allowed(self.action_mask, len(self))[self.ended :]

    def idle_actions(self, spec: ActionSpec) -> "Actions":
        return Actions(*spec.idle(self.choosable(spec)))


def merge(parts: Sequence[Steps]) -> Steps:
    """Join several `Steps`: all ended rows, then all waiting rows, each in the order given."""
    if len(parts) == 1:
        return parts[0]
    return Steps(
        ended=sum(part.ended for part in parts),
        agent_id=_join(parts, [part.agent_id for part in parts]),
        observations=tuple(
            _join(parts, each) for each in zip(*(part.observations for part in parts), strict=True)
        ),
        reward=_join(parts, [part.reward for part in parts]),
        terminated=_join(parts, [part.terminated for part in parts]),
        action_mask=_join_optional(parts, [part.action_mask for part in parts], True),
        team=_join_optional(parts, [part.team for part in parts], 0),
        group_id=_join_optional(parts, [part.group_id for part in parts], 0),
        group_reward=_join_optional(parts, [part.group_reward for part in parts], 0),
    )


def _join(parts: Sequence[Steps], columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    pairs = list(zip(columns, parts, strict=True))
    ended = [column[: part.ended] for column, part in pairs if part.ended]
    return np.concatenate(ended + [column[part.ended :] for column, part in pairs])


def _join_optional(
    parts: Sequence[Steps], columns: Sequence[NDArray[Any] | None], default: int
) -> NDArray[Any] | None:
    given = next((column for column in columns if column is not None), None)
    if given is None:
        return None
    filled = [
        np.full((len(part), *given.shape[1:]), default, given.dtype) if column is None else column
        for column, part in zip(columns, parts, strict=True)
    ]
    return _join(parts, filled)


@dataclass(slots=True)
class Actions:
    """The answer to a `Steps`: one row for each waiting agent, in the same order."""

    continuous: NDArray[np.float32]  # [waiting, continuous] within the spec's bounds
    discrete: NDArray[np.int64]  # [waiting, branches]


class Aggregation(IntEnum):
    """How a statistic's values combine between two summaries. The numbers are Unity's."""

    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


class Stat(NamedTuple):
    """A statistic that the game reports about itself."""

    name: str
    value: float
    aggregation: Aggregation = Aggregation.AVERAGE


@dataclass(slots=True)
class Tick:
    """The result of one `Environment.receive`."""

    steps: Mapping[str, Steps]  # by behavior; those with no rows are left out
    stats: Sequence[Stat] = ()
    # Players that were restarted: their agents vanished before any of these steps.
    lost_players: Sequence[int] = ()


def merge_ticks(ticks: Sequence[Tick]) -> Tick:
    """Those of several parts of one game, as one."""
    names = dict.fromkeys(name for tick in ticks for name in tick.steps)
    steps = {name: merge([x.steps[name] for x in ticks if name in x.steps]) for name in names}
    stats = [stat for tick in ticks for stat in tick.stats]
    return Tick(steps, stats, [player for tick in ticks for player in tick.lost_players])


def split_actions(
    actions: Mapping[str, Actions], ticks: Sequence[Tick]
) -> list[dict[str, Actions]]:
    """The answer to `merge_ticks(ticks)`, as an answer to each."""
    sent, answers = dict.fromkeys(actions, 0), list[dict[str, Actions]]()
    for tick in ticks:
        answers.append(own := {})
        for name in actions.keys() & tick.steps.keys():
            rows = slice(sent[name], sent[name] + len(tick.steps[name]) - tick.steps[name].ended)
            own[name] = Actions(actions[name].continuous[rows], actions[name].discrete[rows])
            sent[name] = rows.stop
    return answers


class GameClosed(Exception):
    """The user closed the game. Training saves and ends as a success."""


class Environment(Protocol):
    """Agents, batched by behavior. Any may join or leave, and each decides at its own pace.

    Call `reset`, then `receive` and `send` in turn. They are apart so that the caller can work
    while the game simulates.
    """

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        """The spec of each behavior seen so far, which includes all those in the last `Tick`."""

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        """Set environment parameters. They reach the game with the next `send` or `reset`."""

    def reset(self) -> None:
        """Restart every agent, in place of a `send` or after one. Open episodes get no last row."""

    def receive(self) -> Tick:
        """Wait until some agents have something to report."""

    def send(self, actions: Mapping[str, Actions]) -> None:
        """Answer the last `Tick`. A behavior with no waiting agent may be left out."""

    def close(self) -> None:
        """Release everything, child processes included. Safe at any moment, and twice."""


@runtime_checkable
class PythonGame(Protocol):
    """An `Environment` over Gymnasium or PettingZoo, which have spaces and seeds of their own."""

    def action_space(self, behavior: str) -> Any: ...

    def observations(self, behavior: str, agents: Sequence[int]) -> Sequence[Any]:
        """What the game gave these agents, which wait in the last `Tick`."""

    def seed_episodes(self, seed: int) -> None:
        """Seed every later episode, so that the nth to begin is the same whoever plays."""
