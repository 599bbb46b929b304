"""Thresholds that an evaluation's statistics must meet, such as `mean_reward>=4.5`."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError
from tiltyard.playback.rounds import Round
from tiltyard.playback.scores import Check, Comparison, Evaluation, Score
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
_DIFFERENCES = ("difference", "difference_low", "difference_high")
_OWN = (*_FIELDS, *_ENDS, *_DIFFERENCES)
_GAMES = "stats."  # before a name that can only be one of the game's statistics
_EPISODES_TO_KNOW = 100  # after which the game has shown its statistics
_ROUNDING = 1e-6  # of float32 rewards: ten of 0.1 must meet "<=1"


class Requirement(NamedTuple):
    text: str
    name: str
    operator: str
    threshold: float

    @property
    def statistic(self) -> str:
        """Its name without any behavior."""
        return self.name.rpartition("/")[2]

    def is_met_by(self, value: float) -> bool:
        is_equal = math.isclose(value, self.threshold, rel_tol=_ROUNDING)
        return bool(
            _OPERATORS[self.operator](self.threshold if is_equal else value, self.threshold)
        )


class Requirements:
    def __init__(self, given: str | Sequence[str], is_comparison: bool) -> None:
        """Only play shows the game's statistics, so a name that is like no other passes for now."""
        self._all = [
            _read(each) for each in (given if isinstance(given, list | tuple) else [given])
        ]
        self._unseen = [each for each in self._all if _GAMES not in each.name]
        for each in self._unseen:
            if each.statistic in _DIFFERENCES and not is_comparison:
                raise ConfigError(f"--require {each.text!r} needs a second model to compare with.")
            close = get_close_matches(each.statistic.lower(), _OWN, n=1, cutoff=0.8)
            if close and each.statistic not in _OWN:
                raise ConfigError(
                    f"--require knows no statistic {each.name!r}. Did you mean {close[0]!r}? If it "
                    f"is one of the game's own, write {_GAMES}{each.name}."
                )

    def watch(self, played: Round, *_: object) -> None:
        """So that a long evaluation does not end in an error about spelling."""
        if self._unseen and not played.policies.unplayed():
            ended = min((len(each.finished) for each in played.samples.values()), default=0)
            if ended >= _EPISODES_TO_KNOW:
                self.require_known(played)

    def require_known(self, played: Round) -> None:
        unseen, self._unseen = self._unseen, []
        scores = played.scores() if unseen else []
        known = [name for score in scores for name in _figures(score)]
        known += [name for x in scores for name in _qualified(x, dict.fromkeys(_DIFFERENCES))]
        for each in unseen:
            if each.name not in known:
                listed = {k for x in scores for k in _statistics(x) if not k.startswith(_GAMES)}
                advice = f" For one that the game seldom reports, write {_GAMES}{each.name}."
                raise ConfigError(
                    f"--require {each.text!r} names no statistic that this game has shown."
                    f"{did_you_mean(each.name, known)} There are: {', '.join(sorted(listed))}."
                    f"{advice * (each.statistic not in _OWN)}"
                )

    def check(self, result: Evaluation) -> Iterator[Check]:
        """Every score that has the statistic must meet it. A partial evaluation meets nothing."""
        figures = [(score, _figures(score)) for score in result.scores]
        figures += [(x.score, _qualified(x.score, _differences(x))) for x in result.comparisons]
        for each in self._all:
            found = [(score.behavior, own[each.name]) for score, own in figures if each.name in own]
            for behavior, value in found:
                is_met = not result.partial and value is not None and each.is_met_by(value)
                yield Check(requirement=each.text, behavior=behavior, value=value, met=is_met)
            if not found:
                yield Check(requirement=each.text, behavior=None, value=None, met=False)


def _read(text: object) -> Requirement:
    if isinstance(text, str) and (found := _FORM.fullmatch(text.strip())):
        with suppress(ValueError):
            if math.isfinite(threshold := float(found[3])):
                return Requirement(found[0], found[1], found[2], threshold)
    raise ConfigError(
        f"--require takes a statistic, one of {' '.join(_OPERATORS)} and a number, as in "
        f'"mean_reward>=4.5", not {text!r}. In a shell, put it in quotes.'
    )


def _figures(score: Score) -> dict[str, float | None]:
    return _qualified(score, _statistics(score))


def _statistics(score: Score) -> dict[str, float | None]:
    own = {name: getattr(score, name) for name in _FIELDS}
    alike = score.mean_reward if score.episodes >= FEWEST_CLUSTERS else None  # with no interval
    own |= dict(zip(_ENDS, score.interval or (alike, alike), strict=True))
    own |= {f"team_rewards.{team}": reward for team, reward in score.team_rewards.items()}
    # Another behavior may have that kind of action.
    own = {k: value for k, value in own.items() if value is not None or "action" not in k}
    return {**score.stats, **{_GAMES + name: value for name, value in score.stats.items()}, **own}


def _differences(comparison: Comparison) -> dict[str, float | None]:
    values = comparison.difference, *(comparison.interval or (None, None))
    return dict(zip(_DIFFERENCES, values, strict=True))


def _qualified(score: Score, figures: dict[str, float | None]) -> dict[str, float | None]:
    """With each also under `Behavior/name`, unless the game reports that name itself."""
    return {f"{score.behavior}/{name}": value for name, value in figures.items()} | figures
