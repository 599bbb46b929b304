"""Choosing and tallying the episodes that a score rests on."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tiltyard.acting.changes import ChangeMeter
from tiltyard.envs.environment import PLAYER_SHIFT, Actions, Environment, Stat, Steps, Tick
from tiltyard.errors import GameError
from tiltyard.playback import playing
from tiltyard.playback.scores import Ending
from tiltyard.runs.reporting.statistics import Statistics
from tiltyard.specs import ActionSpec

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Episode:
    number: int  # in the order in which they began
    team: int
    group: int
    cluster: int  # shared by groupmates that played together, whose rewards are not independent
    reward: float = 0.0  # the agent's own, and its group's
    length: int = 0  # in decisions
    ending: Ending | None = None


class Sample:
    """One behavior's first episodes to *begin*. Taking the first to end would favour short ones."""

    def __init__(self, behavior: str, size: int, cap: int = playing.MAX_DECISIONS) -> None:
        self.size, self._cap = size, cap
        self.capped = 0  # of the finished episodes, those that were cut at the cap
        self.is_stuck = False  # some agents are in such an episode, and only a reset ends it
        self.finished: list[Episode] = []
        self.playing: dict[int, Episode] = {}  # by agent
        self._behavior = behavior
        self._uncounted: set[int] = set()  # agents in episodes that do not count
        self._begun = 0
        self._meter: ChangeMeter | None = None

    @property
    def is_complete(self) -> bool:
        return len(self.finished) == self.size

    @property
    def action_changes(self) -> tuple[float | None, float | None]:
        """The rate of changes and the mean jump, in the finished episodes."""
        return self._meter.means(x.number for x in self.finished) if self._meter else (None, None)

    @property
    def mean_repeats(self) -> float:
        return self._meter.mean_repeats(x.number for x in self.finished) if self._meter else 0.0

    def rewards_by(
        self, key: Callable[[Episode], int], team: int | None = None
    ) -> dict[int, list[float]]:
        rewards: dict[int, list[float]] = {}
        for episode in self.finished:
            if team in (None, episode.team):
                rewards.setdefault(key(episode), []).append(episode.reward)
        return rewards

    def add(self, steps: Steps) -> None:
        agents = steps.agent_id.tolist()
        rewards = steps.reward if steps.group_reward is None else steps.reward + steps.group_reward
        starting = []
        for row, (agent, reward) in enumerate(zip(agents, rewards.tolist(), strict=True)):
            if episode := self.playing.get(agent):
                if not math.isfinite(reward):
                    raise GameError(
                        f"An agent of {self._behavior!r} was given a reward of {reward}. "
                        "Look for a division by zero in the game."
                    )
                episode.reward += reward
                episode.length += 1
                if row < steps.ended:
                    episode.ending = "terminated" if steps.terminated[row] else "truncated"
                    self.finished.append(self.playing.pop(agent))
                elif episode.length >= self._cap:
                    self._cut(agent)
            elif row < steps.ended:
                self._uncounted.discard(agent)
            elif agent not in self._uncounted:
                starting.append(row)  # whose reward pays for no action
        if starting:
            self._begin(steps, starting)

    def add_actions(self, steps: Steps, actions: Actions, spec: ActionSpec) -> None:
        """The answer to the steps that were last added."""
        episodes = [*map(self.playing.get, steps.agent_id[steps.ended :].tolist())]
        numbers = np.array(
            [each.number if each else 0 for each in episodes], int
        )  # 0 counts nowhere
        self._meter = self._meter or ChangeMeter(spec)
        self._meter.add(numbers, actions.continuous, actions.discrete)

    def drop_player(self, player: int) -> None:
        """Forget a lost player's episodes. The next episodes to begin replace them."""
        for agent in [*self.playing, *self._uncounted]:
            if agent >> PLAYER_SHIFT == player:
                self.playing.pop(agent, None)
                self._uncounted.discard(agent)

    def restart(self) -> None:
        """The game is being reset, with no episode that counts under way."""
        self._uncounted.clear()
        self.is_stuck = False

    def _cut(self, agent: int) -> None:
        self.playing[agent].ending = "cut"
        self.finished.append(self.playing.pop(agent))
        self._uncounted.add(agent)
        self.capped, self.is_stuck = self.capped + 1, True
        if playing.is_endless(self.capped, len(self.finished)):
            self.size = len(self.finished) + len(self.playing)

    def _begin(self, steps: Steps, rows: list[int]) -> None:
        self._uncounted.update(steps.agent_id[rows].tolist())
        if not (room := self.size - len(self.finished) - len(self.playing)):
            return
        teams = {row: 0 if steps.team is None else int(steps.team[row]) for row in rows}
        clusters = {each.group: each.cluster for each in self.playing.values()}
        for row in _teams_in_turn(teams)[:room]:
            agent = int(steps.agent_id[row])
            group = 0 if steps.group_id is None else int(steps.group_id[row])
            self._begun += 1
            cluster = clusters.setdefault(group, self._begun) if group else self._begun
            self.playing[agent] = Episode(self._begun, teams[row], group, cluster)
            self._uncounted.remove(agent)


def _teams_in_turn(teams: dict[int, int]) -> list[int]:
    """Order rows so that teams alternate. Unity lists one whole team after the other."""
    sizes, seen = Counter(teams.values()), Counter[int]()
    positions = {}
    for row, team in teams.items():
        positions[row] = (seen[team] + 0.5) / sizes[team]
        seen[team] += 1
    return sorted(positions, key=positions.__getitem__)


class Samples(dict[str, Sample]):
    """A sample for each behavior that appears, or `only` for one."""

    def __init__(
        self, size: int, only: str | None = None, cap: int = playing.MAX_DECISIONS
    ) -> None:
        super().__init__()
        self._size, self._only, self._cap = size, only, cap
        self.stats = Statistics()  # the game's own
        self.is_complete = False

    def fill(
        self,
        environment: Environment,
        policy_for: playing.PolicyFor,
        *,
        unplayed: Callable[[], Iterable[str]] = tuple,
        on_tick: Callable[[Tick, Mapping[str, Actions]], None] | None = None,
    ) -> None:
        """Play until all are complete. `unplayed` names behaviors to wait for, if not yet shown."""
        idle = 0  # ticks since any incomplete sample had a step
        for tick, actions in self._ticks(environment, policy_for):
            idle = 0 if self._add(tick) else idle + 1
            for name in actions.keys() & self.keys():
                spec = environment.specs[name].actions
                self[name].add_actions(tick.steps[name], actions[name], spec)
            if on_tick:
                on_tick(tick, actions)
            if not any(each.is_complete for each in self.values()):
                continue
            wanted = [self._only] if self._only else [*environment.specs, *unplayed()]
            missing = [name for name in wanted if name not in self or not self[name].is_complete]
            self.is_complete = not missing
            if self.is_complete:
                return
            if idle > playing.PATIENCE:
                logger.warning(
                    "Gave up waiting for %s, which did not play in the last %d steps of the game.",
                    *(", ".join(dict.fromkeys(missing)), playing.PATIENCE),
                )
                return

    def _ticks(
        self, environment: Environment, policy_for: playing.PolicyFor
    ) -> Iterator[tuple[Tick, Mapping[str, Actions]]]:
        """It resets the game when nothing is left but episodes that have reached the cap."""
        while True:
            for tick, actions in playing.play(environment, policy_for, self._only):
                yield tick, actions
                samples = self.values()
                if any(x.is_stuck for x in samples) and not any(x.playing for x in samples):
                    break
            for sample in self.values():
                sample.restart()

    def _add(self, tick: Tick) -> bool:
        """Give the tick to the incomplete samples. Returns whether any of them had steps in it."""
        for player in tick.lost_players:
            for sample in self.values():
                sample.drop_player(player)
        self.stats.add_from_game(x for x in self._counted_stats(tick) if math.isfinite(x.value))
        used = False
        for name, steps in tick.steps.items():
            if self._only in (None, name):
                if name not in self:
                    self[name] = Sample(name, self._size, self._cap)
                if not self[name].is_complete:
                    self[name].add(steps)
                    used = True
        return used

    def _counted_stats(self, tick: Tick) -> Iterator[Stat]:
        """Leave out those that come with the end of an episode that does not count.

        A statistic names no agent, so each name's values go with the tick's endings in order.
        """
        ends = [
            (agent, name in self and agent in self[name].playing)
            for name, steps in tick.steps.items()
            if tick.stats and self._only in (None, name)
            for agent in steps.agent_id[: steps.ended].tolist()
        ]
        if len(tick.steps) > 1:  # games report arena by arena, and not behavior by behavior
            ends.sort()
        totals, seen = Counter(stat.name for stat in tick.stats), Counter[str]()
        for stat in tick.stats:
            if not ends or ends[seen[stat.name] * len(ends) // totals[stat.name]][1]:
                yield stat
            seen[stat.name] += 1
