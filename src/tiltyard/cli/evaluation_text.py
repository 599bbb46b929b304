"""An evaluation, as lines for the terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiltyard.experiments.wording import aligned, as_score, span
from tiltyard.playback.scores import (
    Check,
    Comparison,
    Evaluation,
    Score,
    SensorEffect,
    WinRate,
    WorstEpisode,
)
from tiltyard.playback.uncertainty import FEWEST_CLUSTERS, NOISE

_ENDINGS = {"terminated": "by the game", "truncated": "out of time", "cut": "cut"}


class _Side(NamedTuple):
    """A behavior's result or, if it has several teams, one team's. Their mean would hide a gap."""

    name: str
    mean_reward: float | None
    interval: tuple[float, float] | None
    wins: WinRate | None


def lines(result: Evaluation) -> Iterator[str]:
    if result.ranking:
        yield "The run's models, best first. The first is then played on new episodes."
        yield _table(
            "Model",
            [(each.model.name, side, "") for each in result.ranking for side in _sides(each)],
        )
    baselines = {(each.behavior, each.time_scale): each for each in result.baseline}
    for score in result.scores:
        yield from _score(score, result)
        if (blind := baselines.get((score.behavior, score.time_scale))) is not None:
            for side in _sides(blind):
                within = f" ({span(side.interval)})" * bool(side.interval)
                team = side.name.removeprefix(blind.behavior)
                yield f"  {'At random':<16}{as_score(side.mean_reward)}{within}{team}"
        yield from _statistics(score)
    for comparison in result.comparisons:
        yield from _score(comparison.score, result)
        yield from _statistics(comparison.score)
    for comparison in result.comparisons:
        yield from _comparison(comparison, result)
    if result.sensors:
        yield from _sensors(result.sensors)
    if result.worst:
        yield from _worst(result.worst)
    for name in dict.fromkeys(name for each in result.sweep for name in each.parameters):
        swept = [each for each in result.sweep if name in each.parameters]
        yield f"With other values of {name}"
        if any(each.win_rates for each in swept):
            yield _table(name, list(_balance_rows(name, swept)))
            yield "The wins were counted in further games, apart from those of the rewards."
        else:
            yield _table(name, list(_sweep_rows(name, swept)))
    if (chance := result.time_scale_p_value) is not None:
        if chance < NOISE:
            yield f"The time scales differ beyond noise (p = {chance:.2g})."
            yield "Look for logic in Update that belongs in FixedUpdate, or train at a lower scale."
        else:
            yield f"The time scales do not differ beyond noise (p = {chance:.2g})."
            yield "A smaller difference may still show with more --episodes."
    if not result.scores:
        yield "Partial: stopped before any agent played."
    elif result.partial:
        yield "Partial: not every episode was played to its end, which favours short ones."
    if result.partial and result.requirements:
        yield "A partial evaluation meets no requirement."
    yield f"Seed: {result.seed}"
    yield from map(_check, result.requirements)


def _score(score: Score, result: Evaluation) -> Iterator[str]:
    yield f"{_title(score)}, played by {score.model}"
    yield from (f"  {label:<16}{text}" for label, text in _facts(score, result))


def _title(score: Score) -> str:
    speed = "" if score.time_scale is None else f" at time scale {score.time_scale:g}"
    return score.behavior + speed


def _statistics(score: Score) -> Iterator[str]:
    if score.stats:
        yield "  The game's statistics"
        yield from (f"    {name}: {value:.4g}" for name, value in score.stats.items())


def _comparison(comparison: Comparison, result: Evaluation) -> Iterator[str]:
    other = comparison.score
    first = next(each for each in result.scores if _title(each) == _title(other))
    yield f"{_title(other)}: {first.model} minus {other.model}"
    yield f"  {'Difference':<16}{as_score(comparison.difference)}"
    if not (interval := comparison.interval):
        yield f"  {'95% interval':<16}none: the episodes are too few"
        return
    yield f"  {'95% interval':<16}{span(interval)}"
    if interval[0] > 0 or interval[1] < 0:
        yield f"  {first.model if interval[0] > 0 else other.model} is the better."
    elif interval[0] == interval[1]:
        yield "  They scored alike in every episode."
    else:
        yield "  Neither is clearly better. More --episodes would show a smaller difference."


def _sensors(effects: Sequence[SensorEffect]) -> Iterator[str]:
    yield "Without each sensor, from the largest fall"
    rows = [("Behavior", "Without", "Mean reward", "Fall", "95% interval", "")]
    for each in sorted(effects, key=lambda each: (each.behavior, -(each.fall or 0))):
        who = each.behavior + ("" if each.team is None else f", team {each.team}")
        low, high = each.interval or (0, 0)
        note = "needed" if low > 0 else "better without" if high < 0 else "no clear fall"
        figures = as_score(each.mean_reward), as_score(each.fall), span(each.interval)
        rows.append((who, each.sensor, *figures, note * bool(each.interval)))
    yield aligned(rows)


def _worst(episodes: Sequence[WorstEpisode]) -> Iterator[str]:
    yield "The worst episodes"
    rows = [("Behavior", "Episode", "Reward", "Decisions", "Ended", "Saved as", "Video")]
    for each in episodes:
        facts = str(each.number), as_score(each.reward), str(each.length), _ENDINGS[each.ending]
        rows.append((each.behavior, *facts, str(each.file), each.video.name if each.video else "-"))
    yield aligned(rows)


def _check(check: Check) -> str:
    who = f"{check.behavior} has" if check.behavior else "it is"
    found = "it has no value" if check.value is None else f"{who} {check.value:.6g}"
    return f"{'Met' if check.met else 'Not met'}: {check.requirement} ({found})"


def _sides(score: Score) -> list[_Side]:
    if len(score.team_rewards) < 2:
        return [
            _Side(
                score.behavior,
                score.mean_reward,
                score.interval,
                next(iter(score.win_rates.values()), None),
            )
        ]
    return [
        _Side(
            f"{score.behavior}, team {team}",
            reward,
            score.team_intervals[team],
            score.win_rates.get(team),
        )
        for team, reward in score.team_rewards.items()
    ]


def _table(title: str, rows: list[tuple[str, _Side, str]]) -> str:
    wins = ("Won", "95% interval", "Drawn") * any(side.wins for _, side, _ in rows)
    table = [(title, "Behavior", "Mean reward", "95% interval", *wins, "")]
    for key, side, note in rows:
        reward = as_score(side.mean_reward), span(side.interval)
        table.append((key, side.name, *reward, *_wins(side.wins)[: len(wins)], note))
    return aligned(table)


def _games(won: WinRate) -> int:
    return won.wins + won.losses + won.draws


def _wins(won: WinRate | None) -> tuple[str, str, str]:
    if not won:
        return "-", "-", "-"
    drawn = won.draws / _games(won)
    return f"{won.rate:.0%}", "{:.0%} to {:.0%}".format(*won.interval), f"{drawn:.0%}"


def _balance_rows(name: str, swept: list[Score]) -> Iterator[tuple[str, _Side, str]]:
    """One side's best value is the other's worst, so what counts is where they are even."""
    for value in dict.fromkeys(each.parameters[name] for each in swept):
        sides = [x for each in swept if each.parameters[name] == value for x in _sides(each)]
        intervals = [each.wins.interval for each in sides if each.wins]
        best = max((low for low, _ in intervals), default=0.0)
        for side in sides:
            is_behind = side.wins is not None and side.wins.interval[1] < best
            yield f"{value:g}", side, "clearly the weaker side" * is_behind


def _sweep_rows(name: str, swept: list[Score]) -> Iterator[tuple[str, _Side, str]]:
    def bounds(side: _Side) -> tuple[float, float]:
        """With no interval, its episodes were all alike or too few, so the mean stands in."""
        return side.interval or (side.mean_reward or 0.0,) * 2

    everyone = [side for score in swept for side in _sides(score)]
    for score in swept:
        for side in (sides := _sides(score)):
            best = max(bounds(each)[0] for each in everyone if each.name == side.name)
            is_worse = score.episodes >= FEWEST_CLUSTERS * len(sides) and bounds(side)[1] < best
            yield f"{score.parameters[name]:g}", side, "clearly worse than the best" * is_worse


def _facts(score: Score, result: Evaluation) -> Iterator[tuple[str, str]]:
    yield "Episodes", str(score.episodes)
    if score.mean_reward is not None:
        decimals = _decimals(score)
        yield "Mean reward", f"{score.mean_reward:.{decimals}f}"
        if score.interval:
            yield "95% interval", " to ".join(f"{end:.{decimals}f}" for end in score.interval)
        elif not result.partial:
            yield "95% interval", "none: the episodes are too few, or all scored the same"
        if len(score.team_rewards) > 1:
            for team, reward in score.team_rewards.items():
                yield f"Team {team}", f"{reward:.{decimals}f}"
        for team, won in score.win_rates.items():
            rates = "{} ({}), with {} drawn".format(*_wins(won))
            yield f"Team {team} won", f"{rates}, of {_games(won)} further games"
        yield "Mean length", f"{score.mean_length:.1f} decisions"
    if score.action_change_rate is not None:
        yield "Action changes", f"on {score.action_change_rate:.1%} of decisions"
    if score.action_jump is not None:
        yield "Action jump", f"{score.action_jump:.3f} on average, in a range of -1 to 1"
    if score.capped:
        cut = f"cut at {result.max_decisions:,} decisions, and count with their reward by then"
        yield "Did not end", f"{score.capped} were {cut}. See --max-decisions"
    if score.unfinished:
        yield "Unfinished", f"{score.unfinished}, with {score.unfinished_reward:.3f} each so far"


def _decimals(score: Score) -> int:
    """The number of decimals that shows two digits of the interval's width."""
    width = score.interval[1] - score.interval[0] if score.interval else 0
    return min(max(1 - math.floor(math.log10(width)), 0), 8) if width > 0 else 3
