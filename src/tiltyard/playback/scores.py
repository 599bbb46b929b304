"""What an evaluation hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Ending = Literal["terminated", "truncated", "cut"]  # by the game, its time limit or `max_decisions`


@dataclass(frozen=True, kw_only=True)
class WinRate:
    rate: float  # the share of all games, drawn ones included, that the team won
    interval: tuple[float, float]  # 95%
    wins: int
    losses: int
    draws: int


@dataclass(frozen=True, kw_only=True)
class Score:
    """One behavior's results at one time scale. Rewards include those of the agent's group."""

    behavior: str
    model: Path
    time_scale: float | None  # None unless the game is Unity's
    episodes: int  # that ended
    mean_reward: float | None  # None if none did
    # 95%, for the mean. None if the episodes are too few, all alike, or fewer than were asked for.
    interval: tuple[float, float] | None
    mean_length: float | None  # in decisions
    # Between an agent's consecutive decisions in an episode. None without that kind of action.
    action_change_rate: float | None = None  # the share on which any discrete branch changes
    action_jump: float | None = None  # the mean change of a continuous value, whose range is 2
    team_rewards: Mapping[int, float]  # each team's mean
    team_intervals: Mapping[int, tuple[float, float] | None] = field(default_factory=dict)
    unfinished: int  # episodes that a stop cut short, which count in none of the above
    unfinished_reward: float | None  # their mean reward by then
    capped: int = 0  # of `episodes`, those that were cut at `max_decisions`
    stats: Mapping[str, float] = field(default_factory=dict)  # the game's, of those episodes
    parameters: Mapping[str, float] = field(default_factory=dict)  # that a sweep set
    win_rates: Mapping[int, WinRate] = field(
        default_factory=dict
    )  # by team, in a sweep or if required


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Another model's result on the first one's seeds."""

    score: Score
    difference: float | None  # the first model's mean reward, minus this one's
    interval: tuple[float, float] | None  # 95%. None if the episodes are too few


@dataclass(frozen=True, kw_only=True)
class SensorEffect:
    behavior: str
    team: int | None  # if the behavior has several, the one that went without and is scored
    sensor: str  # or some of its values, such as "observation[3]"
    mean_reward: float | None  # without it
    fall: float | None  # from the mean reward with it
    interval: tuple[float, float] | None  # 95%, for the fall. None if the episodes are too few


@dataclass(frozen=True, kw_only=True)
class WorstEpisode:
    behavior: str
    number: int  # in the order in which the behavior's episodes began, from 1
    team: int
    reward: float
    length: int  # in decisions
    ending: Ending
    file: Path  # its observations, actions and rewards
    video: Path | None  # None if the game cannot be filmed


@dataclass(frozen=True, kw_only=True)
class Check:
    """A requirement, for one score."""

    requirement: str
    behavior: str | None  # None if no behavior has the statistic
    value: float | None
    met: bool


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    mean_reward: float | None  # over the episodes of all the scores
    episodes: int
    partial: bool  # True if play stopped before every episode had ended
    seed: int  # which repeats the evaluation, if the game itself repeats
    scores: tuple[Score, ...]
    # The chance of time scales differing this much through noise alone. None if not compared.
    time_scale_p_value: float | None
    max_decisions: int = 10_000  # in an episode
    baseline: tuple[Score, ...] = ()  # of acting at random
    ranking: tuple[Score, ...] = ()  # of a run's saved models, best first
    sweep: tuple[Score, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    sensors: tuple[SensorEffect, ...] = ()
    worst: tuple[WorstEpisode, ...] = ()  # each behavior's, worst first
    requirements: tuple[Check, ...] = ()
    passed: bool = True  # False if any of those is not met
