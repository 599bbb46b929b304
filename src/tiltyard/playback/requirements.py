"""Thresholds that an evaluation's statistics must meet, such as `mean_reward>=4.5`."""

import math
import operator
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError
from tiltyard.playback.rounds import Round
from tiltyard.playback.scores import Check, Evaluation, Score
from tiltyard.playback.uncertainty import FEWEST_CLUSTERS

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_FORM = re.compile(rf"([^<>=]*[^<>=\s])\s*({'|'.join(_OPERATORS)})(.+)")
_FIELDS = ("episodes", "mean_reward", "mean_length", "capped", "action_change_rate", "action_jump")
_ENDS = ("interval_low", "interval_high")
_OF_WINS, _OF_EPISODE = ("rate", "wins", "losses", "draws"), ("reward", "length")
_OWN = (*_FIELDS, *_ENDS, "difference", "difference_low", "difference_high")
_WINS = ("win_rate", "win_rates")
_PARTS = {  # of an evaluation, and what asks for each
    "difference": "a second model to compare with",
    "baseline": "--baseline",
    "sweep": "--sweep",
    "sensors": "--sensors or --without",
    "worst": "--worst",
    "time_scale_p_value": "several values of --time-scale",
}
_VARIANT = re.compile(r"stats\..*|.*\d_(low|high)")  # of a name that is listed anyway
_GAMES = "stats."  # before a name that can only be one of the game's statistics
_EPISODES_TO_KNOW = 100  # after which the game has shown its statistics
_ROUNDING = 1e-6  # of float32 rewards: ten of 0.1 must meet "<=1"

_Figure = tuple[str, float | None]


class Requirement(NamedTuple):
    text: str
    name: str
    operator: str
    threshold: float

    @property
    def statistic(self) -> str:
        """Its name without any behavior."""
        return self.name.rpartition("/")[2]

    @property
    def part(self) -> str:
        """The first word of that, such as "sweep" or "difference"."""
        return self.statistic.partition(".")[0].removesuffix("_low").removesuffix("_high")

    def is_met_by(self, value: float) -> bool:
        is_equal = math.isclose(value, self.threshold, rel_tol=_ROUNDING)
        return bool(
            _OPERATORS[self.operator](self.threshold if is_equal else value, self.threshold)
        )


class Requirements:
    def __init__(self, given: str | Sequence[str], asked: Container[str]) -> None:
        """`asked` has those of `_PARTS` that will be played.

        Only play shows the game's statistics, so a name that is like no other passes for now.
        """
        self._all = [
            _read(each) for each in (given if isinstance(given, list | tuple) else [given])
        ]
        own = [each for each in self._all if _GAMES not in each.name]
        self._unseen = [each for each in own if each.part not in _PARTS]
        self.needs_wins = any(each.part in _WINS for each in own)
        for each in own:
            if each.part in _PARTS and each.part not in asked:
                raise ConfigError(f"--require {each.text!r} needs {_PARTS[each.part]}.")
            close = get_close_matches(each.statistic.lower(), _OWN, n=1, cutoff=0.8)
            if close and each.statistic not in _OWN and each.part not in _WINS:
                raise ConfigError(
                    f"--require knows no statistic {each.name!r}. Did you mean {close[0]!r}? If it "
                    f"is one of the game's own, write {_GAMES}{each.name}."
                )

    def watch(self, played: Round, *_: object) -> None:
        """So that a long evaluation does not end in an error about spelling."""
        due = [each for each in self._unseen if each.part not in _WINS]  # those are played later
        if due and not played.policies.unplayed():
            ended = min((len(each.finished) for each in played.samples.values()), default=0)
            if ended >= _EPISODES_TO_KNOW:
                self.require_known(played, due)

    def require_known(self, played: Round, due: Sequence[Requirement] = ()) -> None:
        """Those that are `due`, or else all."""
        due = due or self._unseen
        self._unseen = [each for each in self._unseen if each not in due]
        figures = [(x.behavior, name) for x in played.scores() if due for name, _ in _of_score(x)]
        known = [each for behavior, name in figures for each in (name, f"{behavior}/{name}")]
        for each in due:
            if each.name not in known:
                listed = {name for _, name in figures if not _VARIANT.fullmatch(name)}
                advice = f" For one that the game seldom reports, write {_GAMES}{each.name}."
                raise ConfigError(
                    f"--require {each.text!r} names no statistic that this game has shown."
                    f"{did_you_mean(each.name, known)} There are: {', '.join(sorted(listed))}."
                    f"{advice * (each.statistic not in _OWN and each.part not in _WINS)}"
                )

    def check(self, result: Evaluation) -> Iterator[Check]:
        """Every figure of that name must meet it. A partial evaluation meets nothing."""
        figures = list(_of_result(result))
        for each in self._all:
            # The game may itself report a name with a behavior before it.
            found = [(who, value) for who, (name, value) in figures if name == each.name] or [
                (who, value) for who, (name, value) in figures if f"{who}/{name}" == each.name
            ]
            for behavior, value in found or [(None, None)]:
                is_met = not result.partial and value is not None and each.is_met_by(value)
                yield Check(requirement=each.text, behavior=behavior, value=value, met=is_met)


def _read(text: object) -> Requirement:
    if isinstance(text, str) and (found := _FORM.fullmatch(text.strip())):
        with suppress(ValueError):
            if math.isfinite(threshold := float(found[3])):
                return Requirement(found[0], found[1], found[2], threshold)
    raise ConfigError(
        f"--require takes a statistic, one of {' '.join(_OPERATORS)} and a number, as in "
        f'"mean_reward>=4.5", not {text!r}. In a shell, put it in quotes.'
    )


def _of_result(result: Evaluation) -> Iterator[tuple[str | None, _Figure]]:
    """Each with its behavior."""
    parts = {"": result.scores, "baseline.": result.baseline, "sweep.": result.sweep}
    for part, scores in parts.items():
        yield from (
            (x.behavior, (part + name, value)) for x in scores for name, value in _of_score(x)
        )
    for other in result.comparisons:
        figures = _with_ends("difference", other.difference, other.interval)
        yield from ((other.score.behavior, each) for each in figures)
    for effect in result.sensors:
        figures = _with_ends(f"sensors.{effect.sensor}.fall", effect.fall, effect.interval)
        yield from ((effect.behavior, each) for each in figures)
    for episode in result.worst:
        yield from ((episode.behavior, (f"worst.{k}", getattr(episode, k))) for k in _OF_EPISODE)
    yield None, ("time_scale_p_value", result.time_scale_p_value)


def _of_score(score: Score) -> Iterator[_Figure]:
    alike = score.mean_reward if score.episodes >= FEWEST_CLUSTERS else None  # with no interval
    own = [(name, getattr(score, name)) for name in _FIELDS]
    own += zip(_ENDS, score.interval or (alike, alike), strict=True)
    # Another behavior may have that kind of action.
    own = [(name, value) for name, value in own if value is not None or "action" not in name]
    for team, reward in score.team_rewards.items():
        own += _with_ends(f"team_rewards.{team}", reward, score.team_intervals.get(team))
    for team, won in score.win_rates.items():
        own += _with_ends("win_rate", won.rate, won.interval)
        own += _with_ends(f"win_rates.{team}", won.rate, won.interval)
        own += [(f"win_rates.{team}.{name}", getattr(won, name)) for name in _OF_WINS]
    yield from own
    for name, value in score.stats.items():
        yield _GAMES + name, value
        if name not in dict(own):
            yield name, value


def _with_ends(
    name: str, value: float | None, interval: tuple[float, float] | None
) -> list[_Figure]:
    low, high = interval or (None, None)
    return [(name, value), (f"{name}_low", low), (f"{name}_high", high)]
