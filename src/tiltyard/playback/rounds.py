"""One set of models played for a number of episodes, and the scores that this gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean

from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tiltyard.console import Terminal, printable
from tiltyard.envs.environment import Actions, Environment, Tick
from tiltyard.playback.matches.balance import Balance
from tiltyard.playback.models import Policies
from tiltyard.playback.playing import PolicyFor
from tiltyard.playback.samples import Sample, Samples
from tiltyard.playback.scores import Score
from tiltyard.playback.uncertainty import (
    Clusters,
    chance_of_difference,
    difference_interval,
    mean_interval,
)
from tiltyard.training.monitors.progress import live_display


@dataclass
class Round:
    policies: Policies
    samples: Samples
    time_scale: float | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    balance: Balance | None = None

    def play(
        self,
        game: Environment,
        terminal: Terminal | None,
        *watchers: "Watcher",
        policy_for: PolicyFor | None = None,
    ) -> None:
        """`policy_for` plays in place of its `policies`, which it must ask for each behavior."""

        def on_tick(tick: Tick, actions: Mapping[str, Actions]) -> None:
            for watch in watchers:
                watch(self, game, tick, actions)

        with _showing_progress(terminal, self.samples):
            own = self.policies
            self.samples.fill(game, policy_for or own, unplayed=own.unplayed, on_tick=on_tick)

    @property
    def rewards(self) -> list[float]:
        return [each.reward for sample in self.samples.values() for each in sample.finished]

    def scores(self) -> list[Score]:
        return [self._score(name, sample) for name, sample in self.samples.items()]

    def _score(self, behavior: str, sample: Sample) -> Score:
        teams = sample.rewards_by(lambda episode: episode.team)

        def interval(team: int | None = None) -> tuple[float, float] | None:
            """A sample that was cut short lacks its long episodes, which nothing makes up for."""
            return mean_interval(_clusters(sample, team)) if sample.is_complete else None

        overall, (change_rate, jump) = interval(), sample.action_changes
        rates = self.balance.win_rates() if self.balance else ()
        return Score(
            behavior=behavior,
            model=self.policies.played[behavior].path,
            time_scale=self.time_scale,
            episodes=len(sample.finished),
            mean_reward=mean([each.reward for each in sample.finished]),
            interval=overall,
            mean_length=mean([each.length for each in sample.finished]),
            action_change_rate=change_rate,
            action_jump=jump,
            team_rewards={team: fmean(teams[team]) for team in sorted(teams)},
            team_intervals={k: interval(k) if len(teams) > 1 else overall for k in sorted(teams)},
            unfinished=len(sample.playing),
            unfinished_reward=mean([each.reward for each in sample.playing.values()]),
            capped=sample.capped,
            stats=dict(sorted(self.samples.stats.values().items())),
            parameters=self.parameters,
            win_rates={team: rate for team, rate in rates if team in teams},
        )


# Called once the round has counted a tick, with the actions that are about to answer it.
Watcher = Callable[[Round, Environment, Tick, Mapping[str, Actions]], None]


def difference(
    first: Sample, second: Sample, team: int | None = None
) -> tuple[float | None, tuple[float, float] | None]:
    """The first's mean reward minus the second's, and its interval."""
    own, other = _clusters(first, team), _clusters(second, team)
    if not (own and other):
        return None, None
    gap = fmean(chain(*own)) - fmean(chain(*other))
    return gap, difference_interval(
        own, other
    ) if first.is_complete and second.is_complete else None


def chance_of_differing(rounds: Sequence[Round]) -> float | None:
    """The p-value for a difference between them, corrected for the number of behaviors and teams.

    Teams are compared apart, since what one gains another may lose.
    """
    by_side: dict[tuple[str, int], list[Clusters]] = {}
    for each in rounds:
        for name, sample in each.samples.items():
            for team in sample.rewards_by(lambda x: x.team) if sample.is_complete else ():
                by_side.setdefault((name, team), []).append(_clusters(sample, team))
    comparable = [each for each in by_side.values() if len(each) == len(rounds) > 1]
    if not comparable:
        return None
    return min(1.0, len(comparable) * min(map(chance_of_difference, comparable)))


def _clusters(sample: Sample, team: int | None) -> Clusters:
    """In the order in which they began."""
    rewards = sample.rewards_by(lambda episode: episode.cluster, team)
    return [rewards[cluster] for cluster in sorted(rewards)]


def mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


@contextmanager
def _showing_progress(terminal: Terminal | None, samples: Samples) -> Iterator[None]:
    def table() -> Table:
        grid = Table.grid(padding=(0, 2))
        for name, sample in list(samples.items()):  # a copy, since another thread draws this
            done, playing = len(sample.finished), list(sample.playing.values())
            longest = max((each.length for each in playing), default=0)
            grid.add_row(
                Text(printable(name), "bold"),
                ProgressBar(total=sample.size, completed=done, width=12),
                f"{done} of {sample.size} episodes",
                f"{len(playing)} under way, for up to {longest:,} decisions" if playing else "",
            )
        return grid

    with live_display(terminal, table):
        yield
